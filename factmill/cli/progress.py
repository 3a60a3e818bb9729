"""How commands that put artifacts in show their work. The progress bar shows only on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from factmill.cli.output import counted, warn

if TYPE_CHECKING:
    from factmill.application.mill import Mill
    from factmill.models.reports import IngestReport

_NOTICE_SECONDS = 15

NoEmbedFlag = Annotated[bool, typer.Option("--no-embed", help="Leave the vectors to the next ingest or serve.")]


def summary_of(report: "IngestReport") -> str:
    text = f"Read {counted(report.read, 'record')}: {report.accepted:,} accepted, {report.rejected:,} refused"
    text += f", {report.ignored:,} with nothing to keep." if report.ignored else "."
    if report.unchanged:
        text += f" Passed over {report.unchanged:,} unchanged."
    return text + (f" Masked {counted(report.masked, 'secret')}." if report.masked else "")


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[str, float | None], None]]:
    """Yields a function that takes a note, and the share that is done if that is known."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.TextColumn(title, markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)
        yield lambda note, share: bar.update(
            task, description=note, total=None if share is None else 1, completed=share or 0
        )


def embed_with_progress(mill: "Mill") -> None:
    """What `ingest` does last."""
    try:
        embed_or_stop(mill)
    except KeyboardInterrupt:
        warn("Stopped embedding. Everything is found by keyword, and the next `ingest` or `serve` resumes.")


def embed_or_stop(mill: "Mill") -> None:
    """Off a terminal, a line now and then stands in for the bar."""
    if mill.settings.broker or not mill._models:
        return
    began = noticed = time.monotonic()

    def on_progress(done: int, due: int) -> None:
        nonlocal noticed
        show(f"{done:,} of {due:,} facts", done / due if due else None)
        if (now := time.monotonic()) - noticed > _NOTICE_SECONDS and 0 < done < due and not sys.stderr.isatty():
            noticed, left = now, (now - began) / done * (due - done)
            warn(f"Embedded {done:,} of {due:,} facts; about {left / 60:,.1f} min left. Ctrl-C loses nothing.")

    with progress_bar("Embedding") as show:
        mill.embed(on_progress)
