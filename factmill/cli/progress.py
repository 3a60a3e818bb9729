"""How the commands that put artifacts in show their work."""

import sys
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from factmill.cli import late
from factmill.cli.output import counted, warn

if TYPE_CHECKING:
    from factmill.application.mill import Mill
    from factmill.models.reports import IngestReport

NOTICE_SECONDS = 15
_NO_NEED_TO_WAIT = "Questions need not wait for it, and Ctrl-C loses nothing."

NoEmbedFlag = Annotated[bool, typer.Option("--no-embed", help="Leave the vectors to the next ingest or serve.")]


def summary_of(report: "IngestReport") -> str:
    text = f"Read {counted(report.read, 'record')}: {report.accepted:,} accepted, {report.rejected:,} refused"
    if report.ignored:
        text += f", {report.ignored:,} with nothing to keep"
    text += "."
    if report.unchanged:
        text += f" Passed over {report.unchanged:,} unchanged."
    if report.masked:
        text += f" Masked {counted(report.masked, 'secret')}."
    if report.dropped:
        text += f" Transforms dropped {counted(report.dropped, 'artifact')}."
    return text


def sweeps_in_words(sweeps: Mapping[str, int]) -> str:
    """Say how far each stage has got that has not finished its sweep."""
    return ", ".join(f"{stage} has done {counted(rows, 'row')}" for stage, rows in sweeps.items())


def embed_with_progress(mill: "Mill") -> None:
    """Embed what is missing, as `ingest` does last. Ctrl-C ends only the embedding."""
    try:
        embed_or_stop(mill)
    except KeyboardInterrupt:
        warn("Stopped embedding. Everything can be searched, and the next `ingest` or `serve` resumes.")


def embed_or_stop(mill: "Mill") -> None:
    """Embed what is missing. Off a terminal, a line now and then stands in for the bar."""
    if mill.settings.broker or not late.services_of(mill).models:
        return
    began = noticed = time.monotonic()

    def on_progress(done: int, due: int) -> None:
        nonlocal noticed
        show(f"{done:,} of {due:,} facts", done / due if due else None)
        now = time.monotonic()
        if now - noticed > NOTICE_SECONDS and 0 < done < due and not sys.stderr.isatty():
            noticed = now
            left = (now - began) / done * (due - done)
            warn(f"Embedded {done:,} of {due:,} facts; about {left / 60:,.1f} min left. {_NO_NEED_TO_WAIT}")

    with late.progress_bar("Embedding") as show:
        mill.embed(on_progress)
