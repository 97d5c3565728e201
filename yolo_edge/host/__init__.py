"""The pipeline around a `Session`: letterbox, decode and NMS on the CPU."""
