"""The PyTorch reference model and the readers of other tools' checkpoints."""
