from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from yolo_edge.cli.display import progress_bar, say
from yolo_edge.cli.info import show_bundle
from yolo_edge.cli.options import Labels, parse_size
from yolo_edge.errors import needs_extra


def command(
    model: Annotated[
        str, Argument(help="A .pt, .safetensors, .onnx or Darknet .cfg, or a name such as yolov8n.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The bundle folder to write.")],
    calib: Annotated[
        list[Path] | None,
        Option(help="Adds INT8. A folder, video, list of paths or dataset YAML; may be repeated."),
    ] = None,
    imgsz: Annotated[
        str | None,
        Option(
            help="The network input's longest side, or WIDTHxHEIGHT to pin it.",
            show_default="as trained",
        ),
    ] = None,
    nms: Annotated[
        bool | None,
        Option("--nms/--nms-free", help="Which head.", show_default="NMS for 26, NMS-free for v10"),
    ] = None,
    weights: Annotated[Path | None, Option(help="The .weights for a Darknet .cfg.")] = None,
    names: Annotated[Path | None, Option(help="Class names, one per line.")] = None,
    reference: Annotated[
        Path | None, Option(help="The framework's own .onnx, to check our reading against.")
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(help="host (OpenVINO, ONNX Runtime) or tensorrt.", show_default="both"),
    ] = None,
    method: Annotated[
        str, Option(help="INT8 ranges: weighted-mse, mse, percentile, entropy or min-max.")
    ] = "weighted-mse",
    adaptive_rounding: Annotated[
        bool, Option(help="Tune each layer's INT8 weights to match its float output.")
    ] = True,
    min_agreement: Annotated[
        float | None,
        Option(help="INT8's least agreement with the reference.", show_default="0.88"),
    ] = None,
    data: Annotated[Path | None, Option(help="Labelled images, to measure INT8's mAP on.")] = None,
    labels: Labels = None,
    max_map_drop: Annotated[
        float | None, Option(help="The points of mAP that INT8 may lose on --data.")
    ] = None,
    dense: Annotated[
        bool, Option("--dense", help="Keep host graphs in one piece: slower, but simpler to reuse.")
    ] = False,
    gate: Annotated[
        bool,
        Option("--gate", help="Faster INT8 on a CPU: score only cells that a fitted gate passes."),
    ] = False,
) -> None:
    """Convert a checkpoint to a bundle, checked against the reference model."""
    with progress_bar() as progress:
        progress("Loading PyTorch", 0, None)
        with needs_extra("export", ", or export on a workstation and copy the bundle here"):
            from yolo_edge.exporter import TARGETS, export
        bundle = export(
            model,
            output,
            calib=calib or None,
            imgsz=parse_size(imgsz),
            nms=nms,
            weights=weights,
            names=names,
            reference=reference,
            targets=target or TARGETS,
            method=method,
            adaptive_rounding=adaptive_rounding,
            min_agreement=min_agreement,
            data=data,
            labels=labels,
            max_map_drop=max_map_drop,
            dense=dense,
            gate=gate,
            progress=progress,
        )
    show_bundle(bundle)
    say(f"Wrote {output}")
