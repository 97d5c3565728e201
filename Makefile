PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet

export OPENVINO_TELEMETRY_OPTOUT := 1
export YOLO_OFFLINE := 1
export YOLO_AUTOINSTALL := false

# Without a CUDA toolkit, the plugin's tests use the one from NVIDIA's wheels.
ifeq ($(shell command -v nvcc),)
TOOLKIT := $(VENV)/toolkit
export CUDA_HOME := $(abspath $(TOOLKIT))/nvidia/cu13
endif

# TensorRT's real Python bindings, to check our calls against. NVIDIA publishes these for x86.
ifeq ($(shell uname -sm),Linux x86_64)
BINDINGS := $(VENV)/bindings
endif

.PHONY: test lint environment

test: lint
	$(BIN)/python -m pytest

lint: environment
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

environment: $(VENV)/installed $(VENV)/oracles $(TOOLKIT) $(BINDINGS)

$(VENV)/installed: pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable '.[dev]'
	touch $@

# Peers whose requirements clash with ours: OpenCV 4 for its Darknet importer, and YOLOv5.
$(VENV)/oracles: | $(VENV)/installed
	$(PIP) --no-deps --upgrade --target $@.partial 'opencv-python-headless==4.*' yolov5==7.0.14 \
		'setuptools<80' gitpython gitdb smmap pandas seaborn
	mv $@.partial $@

$(VENV)/toolkit: | $(VENV)/installed
	$(PIP) --target $@ 'cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.0.*'

$(VENV)/bindings: | $(VENV)/installed
	$(PIP) --no-deps --upgrade --target $@.partial/10.3 'tensorrt-cu12-bindings==10.3.0'
	$(PIP) --no-deps --upgrade --target $@.partial/11 'tensorrt-cu13-bindings==11.*'
	mv $@.partial $@
