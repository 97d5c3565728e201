"""The node's parameters, and what they make: a Detector with its thresholds and tracker."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from yolo_edge import Detections, Detector, Frame, Tracker, YoloEdgeError


def _parameter(default: Any, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class Settings:
    bundle: str = _parameter("", "The folder that `yolo-edge export` wrote")
    backend: str = _parameter("auto", "tensorrt, openvino or onnxruntime")
    precision: str = _parameter("auto", "int8, fp16 or fp32")
    device: str = _parameter("", "Such as cuda:0, dla:0 or GPU")
    imgsz: int = _parameter(0, "The network input's longest side; 0 is the bundle's")
    threads: int = _parameter(0, "CPU threads for inference; 0 is all")
    conf: float = _parameter(0.25, "Keep detections that score above this")
    iou: float = _parameter(-1.0, "Suppress overlaps above this; below 0 is the model's usual")
    max_det: int = _parameter(300, "Keep at most this many")
    classes: str = _parameter("", "Keep only these names or ids, with commas between")
    agnostic: bool = _parameter(False, "Suppress across classes")
    track: bool = _parameter(False, "Give each object a lasting id")
    compressed: bool = _parameter(False, "Subscribe to IMAGE/compressed")
    bits: int = _parameter(0, "How many bits a 16-bit camera fills")
    autostart: bool = _parameter(True, "Configure and activate at start-up")

    @property
    def model(self) -> tuple[Any, ...]:
        """Those that need another Detector."""
        return self.bundle, self.backend, self.precision, self.device, self.imgsz, self.threads


class Job:
    """Making one raises if the settings do not work. It keeps what it can of the `earlier` one."""

    def __init__(self, settings: Settings, earlier: Job | None = None) -> None:
        if not settings.bundle:
            raise YoloEdgeError("Set the `bundle` parameter to a folder that `export` wrote.")
        self.settings = settings
        kept = earlier if earlier and earlier.settings.model == settings.model else None
        self.detector: Detector = (
            kept.detector
            if kept
            else Detector(
                settings.bundle,
                settings.backend,
                settings.precision,
                imgsz=settings.imgsz or None,
                device=settings.device or None,
                threads=settings.threads or None,
            )
        )
        if settings.track and self.detector.task == "classify":
            raise YoloEdgeError("A classifier finds no objects, so there is nothing to track.")
        wanted = [part.strip() for part in settings.classes.split(",") if part.strip()]
        names = self.detector.names
        self._thresholds: dict[str, Any] = {
            "conf": settings.conf,
            "iou": None if settings.iou < 0 else settings.iou,
            "max_det": settings.max_det,
            "classes": [int(n) if n.isdecimal() and n not in names else n for n in wanted] or None,
            "agnostic": settings.agnostic,
        }
        self.detector.batch([], **self._thresholds)  # checks them
        # Always the same one, so that no id is ever given twice.
        self.tracker: Tracker = earlier.tracker if earlier else Tracker()
        if settings.track:
            self._thresholds["conf"] = min(settings.conf, Tracker.FAINT)

    def run(self, message: Any) -> tuple[Frame, Detections]:
        frame = Frame.from_ros(message, self.settings.bits or None)
        found = self.detector(frame, **self._thresholds)
        if self.settings.track:
            stamp = message.header.stamp
            self.tracker.conf = self.settings.conf
            found = self.tracker.update(found, stamp.sec + stamp.nanosec / 1e9 or None)
        return frame, found
