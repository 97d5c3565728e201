"""Synthetic road-works scenes, labelled for every task, and a small detector trained on them."""

from pathlib import Path

MODEL = Path(__file__).with_name("sample.safetensors")
