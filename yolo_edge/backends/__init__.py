"""The back ends, and how `auto` chooses among them. Each imports its library only when asked."""

import logging
from collections.abc import Callable
from typing import TypeVar, get_args

from yolo_edge.backends import onnxruntime, openvino, tensorrt
from yolo_edge.backends.interface import Backend
from yolo_edge.bundle import Precision
from yolo_edge.errors import CheckFailedError, UnavailableError, YoloEdgeError

Result = TypeVar("Result")

# Fastest first.
BACKENDS: dict[str, Backend] = {
    "tensorrt": tensorrt,
    "openvino": openvino,
    "onnxruntime": onnxruntime,
}
PRECISIONS: tuple[Precision, ...] = get_args(Precision)

_log = logging.getLogger("yolo_edge")


def first_that_works(
    backend: str,
    precision: str,
    device: str | None,
    attempt: Callable[[Backend, Precision], Result],
) -> tuple[str, Precision, Result]:
    """Try what was asked for, or for `auto` everything that fits, fastest first."""
    check_choice("backend", backend, ("auto", *BACKENDS))
    check_choice("precision", precision, ("auto", *PRECISIONS))
    reasons: dict[str, str] = {}  # the first attempt that gave each
    setbacks: list[str] = []  # reasons why hardware that is here goes unused
    for name, module in BACKENDS.items():
        if backend not in ("auto", name):
            continue
        try:
            module.describe(device)
        except UnavailableError as error:
            reasons.setdefault(str(error), name)
            continue
        asked = [choice for choice in PRECISIONS if choice == precision]
        for choice in asked or module.PRECISIONS:
            try:
                result = attempt(module, choice)
            except (UnavailableError, CheckFailedError) as error:
                if backend == name and asked:
                    raise
                reasons.setdefault(str(error), f"{name} {choice}")
                last_reason = str(error)
                if isinstance(error, CheckFailedError):
                    setbacks.append(last_reason)
                continue
            for setback in dict.fromkeys(setbacks):
                _log.warning("Using %s %s. %s", name, choice, setback)
            return name, choice, result
        if name == "tensorrt":
            setbacks.append(last_reason)
    lines = [f"{attempted}: {reason}" for reason, attempted in reasons.items()]
    raise UnavailableError("\n  ".join(["Nothing that was asked for can run here.", *lines]))


def check_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise YoloEdgeError(f"Unknown {option} {value!r}. Choose from {', '.join(choices)}.")
