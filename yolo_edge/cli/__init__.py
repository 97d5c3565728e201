"""The `yolo-edge` command: one module per subcommand."""

import io
import sys

import typer

from yolo_edge.cli import bench, compile, demo, eval, export, info, report, run, sample, train
from yolo_edge.cli.display import complain
from yolo_edge.errors import YoloEdgeError

app = typer.Typer(
    help="Compile YOLO for TensorRT, OpenVINO and ONNX Runtime; run it and measure it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (demo, export, compile, run, eval, bench, report, info, train, sample):
    app.command(module.__name__.rpartition(".")[2])(module.command)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not stop a run in an ASCII terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="yolo-edge")
    except (YoloEdgeError, OSError) as error:
        complain(f"Error: {error}")
        sys.exit(1)
