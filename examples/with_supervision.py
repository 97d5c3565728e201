"""Count what crosses the middle of a video, with `supervision`: with_supervision.py BUNDLE VIDEO"""

import sys

import numpy as np
import supervision as sv

from yolo_edge import Detections, Detector


def to_supervision(found: Detections) -> sv.Detections:
    return sv.Detections(
        xyxy=found.boxes,
        mask=found.masks,
        confidence=found.scores,
        class_id=found.class_ids,
        tracker_id=found.track_ids,
        data={"class_name": np.array(found.labels)},
    )


def main(bundle: str, video: str) -> None:
    width, height = sv.VideoInfo.from_video_path(video).resolution_wh
    line = sv.LineZone(sv.Point(width // 2, -height), sv.Point(width // 2, 2 * height))
    with Detector(bundle) as detector:
        for result in detector.stream(video, track=True):
            found = result.detections
            assert found.track_ids is not None
            line.trigger(to_supervision(found[found.track_ids >= 0]))
    print(f"{line.in_count + line.out_count} crossed")


if __name__ == "__main__":
    main(*sys.argv[1:])
