"""Everything static is in pyproject.toml. Only the dependencies depend on the machine."""

from pathlib import Path

from setuptools import setup

dependencies = [
    "faster-coco-eval>=1.6",
    "filelock",
    "imagesize",
    "msgspec>=0.18.5",
    "numpy>=1.21",
    "platformdirs",
    "pyyaml",
    "rich",
    "scipy",
    "typer>=0.12.4",
]
# JetPack's OpenCV has GStreamer, and a wheel would hide it. It is built against the NumPy that
# JetPack ships, so pip must not replace that either.
if Path("/etc/nv_tegra_release").exists():
    dependencies.append("numpy<2")
else:
    dependencies.append("opencv-python-headless>=4.8")

setup(install_requires=dependencies)
