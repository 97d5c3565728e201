"""Say when each object of a video came and went: track_video.py BUNDLE VIDEO"""

import sys

from yolo_edge import Detector


def main(bundle: str, video: str) -> None:
    sightings: dict[int, list[tuple[str, float | None]]] = {}
    with Detector(bundle) as detector:
        for result in detector.stream(video, track=True):
            found = result.detections
            assert found.track_ids is not None
            for track_id, label in zip(found.track_ids.tolist(), found.labels, strict=True):
                if track_id >= 0:  # an object gets its id in its second frame
                    sightings.setdefault(track_id, []).append((label, result.timestamp))
    for track_id, seen in sightings.items():
        print(f"#{track_id} {seen[0][0]}: {seen[0][1]:.1f} to {seen[-1][1]:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
