"""What the node has done since its last diagnostic."""

import threading

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue


class Health:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts = dict.fromkeys(("received", "processed", "dropped", "failed"), 0)
        self._latencies: list[float] = []
        self._error, self._received_before = "", 0

    def count(self, what: str) -> None:
        with self._lock:
            self._counts[what] += 1

    def processed(self, seconds: float) -> None:
        with self._lock:
            self._counts["processed"] += 1
            self._latencies.append(1e3 * seconds)

    def failed(self, error: str) -> None:
        with self._lock:
            self._counts["failed"] += 1
            self._error = error

    def status(self, name: str, hardware: str) -> DiagnosticStatus:
        """The counts are totals; the level and the latency are since the last call."""
        with self._lock:
            values = {key: str(count) for key, count in self._counts.items()}
            idle = self._counts["received"] == self._received_before
            latencies, error = self._latencies, self._error
            self._latencies, self._error, self._received_before = [], "", self._counts["received"]
        if latencies:
            values["latency p50 ms"] = f"{np.median(latencies):.2f}"
            values["latency max ms"] = f"{max(latencies):.2f}"
        level, message = DiagnosticStatus.OK, "Running"
        if error or idle:
            level = DiagnosticStatus.ERROR if error else DiagnosticStatus.WARN
            message = error or "No images are arriving"
        pairs = [KeyValue(key=key, value=value) for key, value in values.items()]
        return DiagnosticStatus(
            level=level, name=name, message=message, hardware_id=hardware, values=pairs
        )
