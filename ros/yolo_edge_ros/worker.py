"""Handles the newest image on its own thread, so that the executor never waits for inference."""

import threading
from collections.abc import Callable
from typing import Any


class Worker:
    def __init__(self, handle: Callable[[Any], None]) -> None:
        self._handle, self._changed = handle, threading.Condition()
        self._waiting: Any = None
        self._stopped = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def offer(self, item: Any) -> bool:
        """Return whether it pushed an older one out."""
        with self._changed:
            older, self._waiting = self._waiting, item
            self._changed.notify()
        return older is not None

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stopped or self._waiting is not None)
                item, self._waiting = self._waiting, None
                if self._stopped:
                    return
            self._handle(item)
