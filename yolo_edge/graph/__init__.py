"""From the reference model to finished ONNX graphs: one rewrite per file."""
