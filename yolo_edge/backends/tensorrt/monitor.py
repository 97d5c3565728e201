"""Report a build's progress. Before TensorRT 9 it can only be shown as running."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorrt as trt

from yolo_edge.progress import Progress


@contextmanager
def watch(config: trt.IBuilderConfig, task: str, progress: Progress) -> Iterator[None]:
    progress(task, 0, None)
    if not hasattr(trt, "IProgressMonitor"):
        yield
        return

    class Monitor(trt.IProgressMonitor):
        """Follows the phase with the most steps, which is the one that times the layers."""

        def __init__(self) -> None:
            trt.IProgressMonitor.__init__(self)
            self.depths: dict[str | None, int] = {}
            self.followed, self.steps = "", 0
            self.interrupted = False

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            depth = self.depths[phase_name] = self.depths.get(parent_phase, -1) + 1
            if depth <= 1 and num_steps > self.steps:  # deeper phases are single layers' tactics
                self.followed, self.steps = phase_name, num_steps

        def step_complete(self, phase_name: str, step: int) -> bool:
            try:
                if phase_name == self.followed:
                    progress(task, step + 1, self.steps)
            except KeyboardInterrupt:  # TensorRT would swallow it and build on
                self.interrupted = True
            return not self.interrupted

        def phase_finish(self, phase_name: str) -> None:
            pass

    monitor = config.progress_monitor = Monitor()
    yield
    if monitor.interrupted:
        raise KeyboardInterrupt
