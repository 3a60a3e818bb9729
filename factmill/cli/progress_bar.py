"""A progress bar on standard error, which shows only on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[str, float | None], None]]:
    """Yield a function that takes a note, and the share that is done if that is known."""
    console = Console(stderr=True)
    # Older releases of Rich end even a disabled bar with an empty line.
    console.quiet = not console.is_terminal
    columns = (
        TextColumn(title, markup=False),
        BarColumn(),
        TextColumn("{task.description}", markup=False),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def show(note: str, share: float | None) -> None:
            bar.update(task, description=note, total=None if share is None else 1, completed=share or 0)

        yield show
