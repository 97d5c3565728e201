"""Accuracy and latency of a bundle."""
