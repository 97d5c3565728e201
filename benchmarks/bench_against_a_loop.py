"""`yolo-edge bench`'s p50 beside a plain timing loop's, in turns."""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from peer_models import YOLO_EDGE, run
from yolo_edge import Detector
from yolo_edge.measure.latency import self_test_frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    bundle, benched, looped = parser.parse_args().bundle, [], []
    with Detector(bundle) as detector, tempfile.TemporaryDirectory() as folder:
        frames, report = self_test_frames(detector.bundle, (720, 1280)), Path(folder, "report")
        same = ["--backend", detector.backend, "--precision", detector.precision]
        for _ in range(5):
            run(YOLO_EDGE, "bench", bundle, *same, "--seconds", 2, "--json", report)
            benched.append(json.loads(report.read_text())["results"][0]["ms"]["total"]["p50"])
            for frame in frames * 12:
                start = perf_counter()
                detector(frame)
                looped.append((perf_counter() - start) * 1e3)
    print(f"bench {median(benched):.2f} ms, loop {median(looped):.2f} ms")


if __name__ == "__main__":
    main()
