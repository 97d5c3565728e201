from pathlib import Path
from typing import Annotated, cast, get_args

from typer import Argument, Option

from yolo_edge.backends import check_choice
from yolo_edge.cli.display import progress_bar, say
from yolo_edge.cli.options import parse_shape
from yolo_edge.head import Task


def command(
    folder: Annotated[Path, Argument(help="A new folder for the dataset.")],
    task: Annotated[str, Option(help="detect, segment, pose, obb or classify.")] = "detect",
    train: Annotated[int, Option(min=0, help="Scenes to train on.")] = 2000,
    val: Annotated[int, Option(min=0, help="Scenes to choose the best epoch by.")] = 200,
    test: Annotated[int, Option(min=0, help="Scenes for the final score.")] = 200,
    frame: Annotated[str, Option(help="Each scene's WIDTHxHEIGHT.")] = "256x192",
    seed: Annotated[int, Option(min=0, help="Another seed gives other scenes.")] = 0,
) -> None:
    """Draw a labelled dataset of synthetic road-works scenes."""
    from yolo_edge.sample.dataset import write_dataset

    check_choice("task", task, get_args(Task))
    shape, counts = parse_shape(frame, "--frame"), (train, val, test)
    with progress_bar() as progress:
        written = write_dataset(folder, cast(Task, task), counts, shape, seed, progress)
    say(f"Wrote {written}")
