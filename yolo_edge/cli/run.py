import json
import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from yolo_edge.cli import options
from yolo_edge.cli.display import complain, say
from yolo_edge.cli.draw import annotated
from yolo_edge.cli.outputs import OutputFolder, check_json_output, stamped
from yolo_edge.detector import Detector
from yolo_edge.errors import YoloEdgeError
from yolo_edge.files import staged
from yolo_edge.frames import IMAGE_SUFFIXES, encode_image
from yolo_edge.measure.accuracy import run_lengths
from yolo_edge.measure.dataset import image_paths
from yolo_edge.stream.files import Detected, Failed, detect_files


def command(
    bundle: options.BundlePath,
    sources: Annotated[list[Path], Argument(help="Images, folders, or .txt lists of images.")],
    json_path: Annotated[Path | None, Option("--json", help="Write a JSON line per image.")] = None,
    save: Annotated[Path | None, Option(help="Write annotated pictures to this folder.")] = None,
    conf: Annotated[
        float | None, Option(help="Keep detections that score above this.", show_default="0.25")
    ] = None,
    iou: options.Iou = None,
    max_det: Annotated[
        int | None, Option(help="Keep at most this many.", show_default="300; a classifier's top 5")
    ] = None,
    classes: Annotated[str | None, Option(help="Keep only these names or ids: person,2.")] = None,
    agnostic: Annotated[bool, Option("--agnostic", help="Suppress across classes.")] = False,
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    imgsz: options.Imgsz = None,
    device: options.Device = None,
    threads: options.Threads = None,
    force: options.Force = False,
) -> None:
    """Detect objects in images. A bad file is reported, and the rest are still processed."""
    paths = [path for source in sources for path in _images_in(source, save)]
    check_json_output(json_path, force)
    pictures, names = OutputFolder(save, force) if save else None, _picture_names(paths, sources)
    if pictures:
        pictures.check(names)

    size = options.parse_size(imgsz)
    lines: dict[int, str] = {}
    failures = 0
    with Detector(
        bundle, backend, precision, imgsz=size, device=device, threads=threads
    ) as detector:
        complain(f"Running on {detector.backend}: {detector.executes}")
        thresholds = {"conf": conf, "iou": iou, "max_det": max_det, "agnostic": agnostic}
        wanted = _classes(classes, detector.names)
        for result in detect_files(detector, paths, classes=wanted, **thresholds):
            path, name = paths[result.position], names[result.position]
            if json_path:
                lines[result.position] = json.dumps(
                    stamped({"source": str(path), **_fields(result)})
                )
            if isinstance(result, Failed):
                failures += 1
                complain(f"Error: {result.error}")
                continue
            counts = Counter(result.found.labels).most_common()
            say(f"{path}: {', '.join(f'{count} {label}' for label, count in counts) or 'nothing'}")
            if pictures:
                pictures.write(
                    name,
                    encode_image(annotated(result.image, result.found, detector.task), name.suffix),
                )

    if json_path:
        with staged(json_path) as new, new.open("w") as file:
            file.writelines(f"{lines[position]}\n" for position in range(len(paths)))
    if failures:
        raise YoloEdgeError(f"{failures} of {len(paths)} files could not be read.")


def _images_in(source: Path, save: Path | None) -> list[Path]:
    """Without an earlier run's pictures, when those are saved inside the source folder."""
    images = image_paths(source)
    if save is None or source.resolve() not in save.resolve().parents:
        return images
    return [image for image in images if save.resolve() not in image.resolve().parents]


def _picture_names(paths: list[Path], sources: list[Path]) -> list[Path]:
    """Each path below the folder that all share, so that equal file names do not collide."""
    absolute = [Path(os.path.abspath(path)) for path in paths]
    folders = [os.path.abspath(source) for source in sources if source.is_dir()]
    root = os.path.commonpath([*folders, *(path.parent for path in absolute)])
    names = (path.relative_to(root) for path in absolute)
    writable = IMAGE_SUFFIXES - {".pgm", ".jp2"}
    return [name if name.suffix.lower() in writable else Path(f"{name}.jpg") for name in names]


def _classes(text: str | None, names: tuple[str, ...]) -> list[int | str] | None:
    if text is None:
        return None
    parts = [part.strip() for part in text.split(",")]
    return [int(part) if part.isdecimal() and part not in names else part for part in parts]


def _fields(result: Detected | Failed) -> dict[str, Any]:
    if isinstance(result, Failed):
        return {"error": str(result.error)}
    found = result.found
    detections: list[dict[str, Any]] = [
        {
            "box": [round(edge, 2) for edge in box],
            "score": round(score, 4),
            "class_id": int(class_id),
            "label": label,
        }
        for (*box, score, class_id), label in zip(
            found.to_rows().tolist(), found.labels, strict=True
        )
    ]
    for index, entry in enumerate(detections):
        if found.masks is not None:
            entry["mask"] = run_lengths(found.masks[index])
        for key, values in (("keypoints", found.keypoints), ("rotated", found.rotated)):
            if values is not None:
                entry[key] = values[index].astype(float).round(4).tolist()
    height, width = result.image.shape[:2]
    timing = {stage: round(milliseconds, 3) for stage, milliseconds in found.timing.items()}
    return {"width": width, "height": height, "detections": detections, "timing": timing}
