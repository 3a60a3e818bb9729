"""Commands that put artifacts in."""

from typing import Annotated

import typer

from factmill.cli.options import AllScopes, Json, Wait, open_mill
from factmill.cli.output import counted, finish
from factmill.cli.progress import progress_bar


def ingest(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Files, folders, git repositories, or - for standard input.")
    ],
    wait: Wait = False,
    as_json: Json = False,
) -> None:
    """Read artifacts and turn them into facts."""
    with open_mill() as mill:
        with progress_bar("Ingesting") as show:
            report = mill.ingest_paths(*paths, progress=lambda sofar, share: show(f"{sofar.read:,} read", share))
            if wait:
                show("waiting for the workers", None)
                mill.wait()
        summary = f"Read {counted(report.read, 'record')}: {report.accepted:,} accepted, {report.rejected:,} refused."
    finish(report, as_json, summary)


def delete(
    refs: Annotated[list[str], typer.Argument(metavar="REF...", help="As <source>:<id>, such as youtrack:PAY-12.")],
    wait: Wait = False,
    as_json: Json = False,
) -> None:
    """Delete artifacts, and withdraw all that came of them."""
    with open_mill() as mill:
        report = mill.delete(*refs, wait=wait)
    finish(report, as_json, f"Recorded {counted(report.accepted, 'deletion')}.")


def replay(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Only these letters.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="CODE", help="Only letters with this reason.")] = None,
    discard: Annotated[bool, typer.Option("--discard", help="Close the letters without sending them.")] = False,
    all_scopes: AllScopes = False,
    wait: Wait = False,
    as_json: Json = False,
) -> None:
    """Send dead letters in again. Those that are refused again stay."""
    with open_mill() as mill:
        report = mill.replay(*ids or [], reason=reason, discard=discard, all_scopes=all_scopes)
        if wait:
            mill.wait()
    done = f"{report.accepted:,} {'discarded' if discard else 'sent in again'}"
    finish(report, as_json, f"Found {counted(report.read, 'dead letter')}: {done}, {report.rejected:,} still refused.")


COMMANDS = (ingest, delete, replay)
