"""How old results are, from a camera on loopback that sends faster than we infer.

The server is then killed and started again.
"""

import argparse
import logging
import tempfile
from pathlib import Path
from time import monotonic, sleep

import cv2
import numpy as np

from video_server import VideoServer, age_of
from yolo_edge import Detector
from yolo_edge.images import read_image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("picture", type=Path, help="what the camera shows, at 640x480")
    parser.add_argument("--rate", type=float, default=60)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--precision", default="auto")
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s")

    with (
        tempfile.TemporaryDirectory() as folder,
        Detector(given.bundle, precision=given.precision) as detector,
    ):
        picture = cv2.resize(read_image(given.picture), (640, 480))
        cv2.imwrite(f"{folder}/scene.png", picture)
        detector(picture)
        server = VideoServer(given.rate, Path(folder, "scene.png"))
        try:
            stream, rows, dropped = detector.stream(server.url), [], 0
            end = monotonic() + given.seconds
            while monotonic() < end:
                result = next(stream)
                rows.append((1e3 * age_of(result.image), sum(result.detections.timing.values())))
                dropped += result.dropped
            ages, inferences = np.transpose(rows)
            bounds = 2 * inferences + 1e3 / given.rate
            print(f"{len(rows)} results, {dropped} frames dropped")
            for name, values in (("Inference", inferences), ("Age", ages), ("Bound", bounds)):
                p50, p99, most = np.percentile(values, [50, 99, 100])
                print(f"{name}: p50 {p50:.1f}, p99 {p99:.1f}, max {most:.1f} ms")
            print(f"Older than two of its inferences and a frame period: {(ages > bounds).sum()}")

            server.kill()
            sleep(3)
            server.start()
            result = next(result for result in stream if result.reconnects)
            print(f"The first result after the restart was {1e3 * age_of(result.image):.0f} ms old")
        finally:
            server.kill()


if __name__ == "__main__":
    main()
