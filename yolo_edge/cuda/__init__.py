"""The pipeline around a TensorRT engine: upload, letterbox, engine and NMS as one CUDA graph."""
