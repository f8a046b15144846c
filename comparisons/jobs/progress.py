"""The progress of a run, on standard error: a live bar in a terminal, plain lines in a log."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

#: Is told how many jobs have finished, which are running, and a line to print above the bar.
Show = Callable[[int, Iterable[str], str | None], None]


@contextmanager
def display(title: str | None, total: int) -> Iterator[Show]:
    """Shows nothing if there is no title."""
    console = Console(stderr=True, quiet=title is None)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn(
            "{task.fields[running]}",
            "dim",
            markup=False,
            table_column=Column(no_wrap=True, ratio=1),
        ),
        console=console,
        transient=True,
        expand=True,
        refresh_per_second=4,
        disable=title is None or not console.is_terminal,
    )
    task = bar.add_task(title or "", total=total, running="")

    def show(finished: int, running: Iterable[str], line: str | None) -> None:
        bar.update(task, completed=finished, running=", ".join(running))
        if line:
            console.out(f"[{finished:>{len(str(total))}}/{total}] {line}", highlight=False)

    with bar:
        yield show
