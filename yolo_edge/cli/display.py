"""Terminal output. Markup is off throughout, so that users' names print as they are."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import box, progress
from rich.console import Console
from rich.table import Table

from yolo_edge.progress import Progress

_output = Console(markup=False, emoji=False, highlight=False)
_messages = Console(markup=False, emoji=False, highlight=False, stderr=True)


def say(text: str) -> None:
    _output.print(text, soft_wrap=True)


def complain(text: str) -> None:
    _messages.print(text, soft_wrap=True)


def show_table(headings: list[str], rows: list[list[str]], text_columns: int) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(
            heading, justify="left" if index < text_columns else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*row)
    _output.print(table)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar for the task in hand; without a terminal, a line for each task."""
    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=_messages,
        transient=True,
        redirect_stdout=_output.is_terminal,
        disable=not _messages.is_terminal,
    )

    def report(task: str, done: int, total: int | None) -> None:
        if not bar.tasks or bar.tasks[0].description != task:
            for finished in bar.task_ids:
                bar.remove_task(finished)
            bar.add_task(task, total=total)
            if bar.disable:
                complain(f"{task}...")
        bar.update(bar.task_ids[0], completed=done, total=total)

    with bar:
        yield report
