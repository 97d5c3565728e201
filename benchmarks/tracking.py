"""Our ByteTrack beside Ultralytics' and the `trackers` package's, on MOTChallenge's detections."""

import argparse
import configparser
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from side_by_side import PEER_ENVIRONMENT
from yolo_edge import Detections, Tracker

Rows = NDArray[Any]
# Takes a frame's (x1, y1, x2, y2, score, class) rows and its time. Gives the call to time, whose
# result is then turned into (id, x1, y1, x2, y2) rows.
Step = Callable[[Rows, float], tuple[Callable[[], Any], Callable[[Any], Rows]]]


@dataclass(frozen=True)
class Sequence:
    rate: float
    detections: list[Rows]
    truths: list[Rows]  # id, x1, y1, x2, y2, whether it is scored, class


def read(folder: Path, every: int) -> Sequence:
    settings = configparser.ConfigParser()
    settings.read(folder / "seqinfo.ini")
    found, truths = (np.loadtxt(folder / n / f"{n}.txt", delimiter=",") for n in ("det", "gt"))
    for table in (found, truths):
        table[:, 4:6] += table[:, 2:4]
    if not folder.name.startswith("MOT17"):
        truths[:, 7] = 1
    found = np.column_stack([found[:, :7], np.zeros(len(found))])
    frames = range(1, int(truths[:, 0].max()) + 1, every)
    return Sequence(
        settings.getfloat("Sequence", "frameRate", fallback=25) / every,
        [np.float32(found[found[:, 0] == frame, 2:]) for frame in frames],  # type: ignore[misc]
        [truths[truths[:, 0] == frame, 1:8] for frame in frames],
    )


def ours(rate: float) -> Step:
    tracker = Tracker()

    def step(rows: Rows, seconds: float) -> Any:
        found = Detections.from_rows(rows, ("person",))
        return lambda: tracker.update(found, seconds), lambda out: _named(out.track_ids, out.boxes)

    return step


def ultralytics(rate: float) -> Step:
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers import BYTETracker
    from ultralytics.utils import YAML, IterableSimpleNamespace
    from ultralytics.utils.checks import check_yaml

    tracker = BYTETracker(IterableSimpleNamespace(**YAML.load(check_yaml("bytetrack.yaml"))))

    def step(rows: Rows, seconds: float) -> Any:
        found = Boxes(rows, (1080, 1920))
        return lambda: tracker.update(found), lambda out: out.reshape(-1, 8)[:, [4, 0, 1, 2, 3]]

    return step


def trackers(rate: float) -> Step:
    import supervision
    from trackers import ByteTrackTracker

    tracker = ByteTrackTracker(frame_rate=rate)

    def step(rows: Rows, seconds: float) -> Any:
        found = supervision.Detections(
            rows[:, :4], confidence=rows[:, 4], class_id=rows[:, 5].astype(int)
        )
        return lambda: tracker.update(found), lambda out: _named(out.tracker_id, out.xyxy)

    return step


def _named(ids: Rows, boxes: Rows) -> Rows:
    return np.column_stack([ids, boxes])[ids >= 0]


def tracked(new: Callable[[float], Step], sequence: Sequence) -> tuple[list[Rows], float]:
    """The tracks per frame, and the seconds that they took."""
    step, tracks, spent = new(sequence.rate), [], 0.0
    for index, rows in enumerate(sequence.detections):
        call, convert = step(rows, index / sequence.rate)
        began = perf_counter()
        result = call()
        spent += perf_counter() - began
        tracks.append(convert(result))
    return tracks, spent


def scores(runs: dict[str, tuple[Sequence, list[Rows]]]) -> tuple[float, float]:
    """HOTA and IDF1 over all sequences, by TrackEval, with MOT17's own rules for distractors."""
    from trackeval import datasets, metrics

    dataset = datasets.MotChallenge2DBox.__new__(datasets.MotChallenge2DBox)
    dataset.benchmark, dataset.do_preproc = "MOT17", True
    names = """pedestrian person_on_vehicle car bicycle motorbike non_mot_vehicle static_person
        distractor occluder occluder_on_ground occluder_full reflection crowd"""
    dataset.class_name_to_class_id = {name: n for n, name in enumerate(names.split(), 1)}
    dataset.valid_class_numbers = list(dataset.class_name_to_class_id.values())
    prepared = {}
    for name, (sequence, tracks) in runs.items():
        raw: dict[str, Any] = {"seq": name, "num_timesteps": len(tracks)}
        for side, frames in (("gt", sequence.truths), ("tracker", tracks)):
            raw[f"{side}_ids"] = [rows[:, 0].astype(int) for rows in frames]
            raw[f"{side}_dets"] = [np.hstack([r[:, 1:3], r[:, 3:5] - r[:, 1:3]]) for r in frames]
        raw["gt_classes"] = [rows[:, 6].astype(int) for rows in sequence.truths]
        raw["gt_extras"] = [{"zero_marked": rows[:, 5].astype(int)} for rows in sequence.truths]
        raw["tracker_classes"] = raw["tracker_confidences"] = [np.ones(len(r)) for r in tracks]
        pairs = zip(raw["gt_dets"], raw["tracker_dets"], strict=True)
        raw["similarity_scores"] = [dataset._calculate_similarities(*pair) for pair in pairs]
        prepared[name] = dataset.get_preprocessed_seq_data(raw, "pedestrian")
    hota, identity = (
        metric.combine_sequences(
            {name: metric.eval_sequence(data) for name, data in prepared.items()}
        )
        for metric in (metrics.HOTA(), metrics.Identity({"PRINT_CONFIG": False}))
    )
    return 100 * float(hota["HOTA"].mean()), 100 * float(identity["IDF1"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", type=Path, nargs="+", help="folders with det/ and gt/")
    parser.add_argument("--every", type=int, default=1, help="keep only every nth frame")
    given = parser.parse_args()
    os.environ.update(PEER_ENVIRONMENT)

    contenders = {"yolo_edge": ours, "Ultralytics": ultralytics, "trackers": trackers}
    sequences = {folder.name: read(folder, given.every) for folder in given.sequences}
    runs: dict[str, dict[str, tuple[Sequence, list[Rows]]]] = {name: {} for name in contenders}
    spent = dict.fromkeys(contenders, 0.0)
    for title, sequence in sequences.items():
        for name, new in contenders.items():
            tracks, seconds = tracked(new, sequence)
            runs[name][title] = sequence, tracks
            spent[name] += seconds
    frames = sum(len(sequence.truths) for sequence in sequences.values())
    print("| Tracker | HOTA | IDF1 | ms per frame |\n|---|--:|--:|--:|")
    for name, own in runs.items():
        hota, idf1 = scores(own)
        print(f"| {name} | {hota:.1f} | {idf1:.1f} | {1e3 * spent[name] / frames:.3f} |")


if __name__ == "__main__":
    main()
