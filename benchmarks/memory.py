"""Peak memory of a process that runs a bundle on 720p frames, first with an empty cache."""

import argparse
import os
import subprocess
import sys
import tempfile

RUN = """if True:
    import resource, sys, yolo_edge
    from yolo_edge.measure.latency import self_test_frames
    with yolo_edge.Detector(*sys.argv[1:]) as detector:
        for frame in self_test_frames(detector.bundle, (720, 1280))[:2] * 25:
            detector(frame)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, end="")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    bundle = parser.parse_args().bundle
    print("| Back end | First start, MiB | Later starts, MiB |\n|---|--:|--:|")
    for choice in (("openvino", "int8"), ("openvino", "fp32"), ("onnxruntime", "fp32")):
        with tempfile.TemporaryDirectory() as cache:
            command, env = [sys.executable, "-c", RUN, bundle, *choice], {"YOLO_EDGE_CACHE": cache}
            peaks = [
                subprocess.check_output(command, text=True, env=os.environ | env) for _ in "12"
            ]
        print(f"| {' '.join(choice)} | {' | '.join(peaks)} |")


if __name__ == "__main__":
    main()
