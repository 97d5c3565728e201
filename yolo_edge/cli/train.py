import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from yolo_edge.cli.display import progress_bar, say
from yolo_edge.errors import needs_extra
from yolo_edge.recipe import Recipe

_TUNING, _VARYING = "Optimiser", "Augmentation"


def command(
    context: Context,
    model: Annotated[
        str,
        Argument(
            help="An architecture, such as yolov8n, yolov8s-seg or yolov10n; or a .pt or "
            ".safetensors to fine-tune."
        ),
    ],
    data: Annotated[Path, Argument(help="A dataset YAML; for a classifier, a folder.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The run's folder. An interrupted run there resumes.")
    ],
    epochs: Annotated[int, Option(help="Passes over the training images.")] = Recipe.epochs,
    imgsz: Annotated[
        int | None, Option(help="The input's side.", show_default="the checkpoint's, or 640")
    ] = None,
    batch: Annotated[int, Option(help="Images per batch, over all processes.")] = Recipe.batch,
    patience: Annotated[
        int, Option(help="Stop after this many epochs without a better score; 0 never does.")
    ] = Recipe.patience,
    seed: Annotated[int, Option(help="Fixes the weights, order and augmentation.")] = Recipe.seed,
    device: Annotated[
        str | None, Option(help="cpu or cuda:N.", show_default="a GPU, if there is one")
    ] = None,
    workers: Annotated[
        int | None, Option(min=0, help="Processes that prepare images.", show_default="0 on a CPU")
    ] = None,
    optimiser: Annotated[
        str, Option(help="auto, sgd or adamw.", rich_help_panel=_TUNING)
    ] = Recipe.optimiser,
    lr: Annotated[
        float | None,
        Option(
            help="Learning rate.", show_default="SGD 0.01, AdamW 0.001", rich_help_panel=_TUNING
        ),
    ] = None,
    final_lr: Annotated[
        float, Option(help="The share of it that is left at the end.", rich_help_panel=_TUNING)
    ] = Recipe.final_lr,
    momentum: Annotated[float, Option(help="SGD's.", rich_help_panel=_TUNING)] = Recipe.momentum,
    weight_decay: Annotated[
        float, Option(help="On kernels only.", rich_help_panel=_TUNING)
    ] = Recipe.weight_decay,
    warmup_epochs: Annotated[
        float, Option(help="Over which the rate rises.", rich_help_panel=_TUNING)
    ] = Recipe.warmup_epochs,
    nominal_batch: Annotated[
        int, Option(help="Images per step of the optimiser.", rich_help_panel=_TUNING)
    ] = Recipe.nominal_batch,
    amp: Annotated[
        bool, Option(help="Mixed precision, on a GPU.", rich_help_panel=_TUNING)
    ] = Recipe.amp,
    mosaic: Annotated[
        float, Option(help="Chance of four images in one.", rich_help_panel=_VARYING)
    ] = Recipe.mosaic,
    mixup: Annotated[
        float, Option(help="Chance of blending two.", rich_help_panel=_VARYING)
    ] = Recipe.mixup,
    copy_paste: Annotated[
        float,
        Option(help="Chance of pasting in objects; needs polygons.", rich_help_panel=_VARYING),
    ] = Recipe.copy_paste,
    close_mosaic: Annotated[
        int, Option(help="Last epochs without those three.", rich_help_panel=_VARYING)
    ] = Recipe.close_mosaic,
    flip: Annotated[
        float, Option(help="Chance of a mirror image.", rich_help_panel=_VARYING)
    ] = Recipe.flip,
    hue: Annotated[
        float, Option(help="Most shift, as a share of the circle.", rich_help_panel=_VARYING)
    ] = Recipe.hue,
    saturation: Annotated[
        float, Option(help="Most change, as a share.", rich_help_panel=_VARYING)
    ] = Recipe.saturation,
    brightness: Annotated[
        float, Option(help="Most change, as a share.", rich_help_panel=_VARYING)
    ] = Recipe.brightness,
    translate: Annotated[
        float, Option(help="Most shift, as a share of the side.", rich_help_panel=_VARYING)
    ] = Recipe.translate,
    scale: Annotated[
        float, Option(help="Most change in size, as a share.", rich_help_panel=_VARYING)
    ] = Recipe.scale,
) -> None:
    """Train a model from scratch, or fine-tune a checkpoint to new classes."""
    with progress_bar() as progress:
        progress("Loading PyTorch", 0, None)
        with needs_extra("train"):
            from yolo_edge.train import train
            from yolo_edge.train.folder import summary
        trained = train(progress=progress, on_epoch=lambda row: say(summary(row)), **context.params)
    if trained.leads:
        say(f"Best: {summary(trained.best)}")
        say(f"Next: yolo-edge export {shlex.quote(str(trained.checkpoint))} -o model.bundle")
