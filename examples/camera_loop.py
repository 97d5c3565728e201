"""Act on the newest frame of a camera: camera_loop.py BUNDLE SOURCE [FRAMES]"""

import sys
import time
from itertools import islice

from yolo_edge import Detector


def main(bundle: str, source: str, frames: str | None = None) -> None:
    with Detector(bundle) as detector:
        for result in islice(detector.stream(source, conf=0.5), int(frames) if frames else None):
            age = time.time() - (result.timestamp or 0)
            print(f"{result.detections.labels}, {1e3 * age:.0f} ms old, {result.dropped} dropped")


if __name__ == "__main__":
    main(*sys.argv[1:])
