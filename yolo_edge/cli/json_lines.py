"""`run`'s results as a JSON line per frame."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from yolo_edge.cli.outputs import stamped
from yolo_edge.measure.accuracy import run_lengths
from yolo_edge.staging import staged
from yolo_edge.stream.flow import Result

STANDARD_OUTPUT = Path("-")

Fields = dict[str, Any]


@contextmanager
def json_lines(path: Path | None, live: bool) -> Iterator[Callable[[Fields], None]]:
    """A live run cannot be repeated, so its lines go straight to the file, each as it comes."""
    with ExitStack() as stack:
        file = sys.stdout
        if path and path != STANDARD_OUTPUT:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(
                (path if live else stack.enter_context(staged(path))).open("w")
            )

        def write(fields: Fields) -> None:
            if path:
                print(json.dumps(stamped(fields)), file=file, flush=live)

        yield write


def fields_of(result: Result, is_still: bool) -> Fields:
    found = result.detections
    columns = {
        "box": found.boxes.astype(float).round(2).tolist(),
        "score": found.scores.astype(float).round(4).tolist(),
        "class_id": found.class_ids.tolist(),
        "label": found.labels,
    }
    if found.track_ids is not None:
        columns["track_id"] = found.track_ids.tolist()
    if found.masks is not None:
        columns["mask"] = list(map(run_lengths, found.masks))
    for key, values in (("keypoints", found.keypoints), ("rotated", found.rotated)):
        if values is not None:
            columns[key] = values.astype(float).round(4).tolist()

    fields: Fields = {"source": result.source}
    if not is_still:
        fields |= {"frame": result.index, "timestamp": result.timestamp}
        fields |= {"dropped": result.dropped, "reconnects": result.reconnects}
    height, width = result.picture.shape[:2]
    detections = [
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    ]
    timing = {stage: round(milliseconds, 3) for stage, milliseconds in found.timing.items()}
    return fields | {"width": width, "height": height, "detections": detections, "timing": timing}
