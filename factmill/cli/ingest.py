"""Commands that put artifacts in."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factmill.cli import late
from factmill.cli.indexing import ImportIndexer
from factmill.cli.options import AllScopesFlag, JsonFlag, WaitFlag, open_mill
from factmill.cli.output import counted, finish
from factmill.cli.progress import NoEmbedFlag, embed_with_progress, summary_of
from factmill.cli.sync import sync
from factmill.errors import UsageError

if TYPE_CHECKING:
    from factmill.models.reports import IngestReport


def _file_option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, show_default=False)


def ingest(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Files, folders, git repositories, or - for standard input.")
    ],
    form: Annotated[
        str | None, _file_option("--format", "json|csv|text", "How to read the files named, if their names do not say.")
    ] = None,
    columns: Annotated[
        list[str] | None, _file_option("--map", "FIELD=COLUMN", "The table's column for a field.")
    ] = None,
    date_order: Annotated[
        str | None, _file_option("--date-order", "dmy|mdy", "Whether 03/04/2026 is in April or March.")
    ] = None,
    decimal: Annotated[str | None, _file_option("--decimal", "point|comma", "The decimal mark in tables.")] = None,
    encoding: Annotated[
        str | None, _file_option("--encoding", "NAME", "The files' encoding, such as windows-1251.")
    ] = None,
    source: Annotated[str | None, _file_option("--source", "NAME", "The source of table rows that name none.")] = None,
    project: Annotated[str | None, _file_option("--project", "NAME", "The project of records that name none.")] = None,
    parent: Annotated[str | None, _file_option("--parent", "REF", "The issue of API comments that name none.")] = None,
    name: Annotated[
        str | None, _file_option("--name", "NAME", "What starts a folder's file ids, if not its name.")
    ] = None,
    input_name: Annotated[
        str | None, _file_option("--input", "NAME", "Map each JSON record as this input of the settings does.")
    ] = None,
    code: Annotated[bool, typer.Option("--code", help="Also take a git repository's source files.")] = False,
    no_transform: Annotated[
        bool, typer.Option("--no-transform", help="Skip `hooks.transform`, as for an export that has passed it.")
    ] = False,
    no_embed: NoEmbedFlag = False,
    wait: WaitFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Read artifacts, vendors' payloads and exports, tables and documents, and turn them into facts."""
    pairs = [column.partition("=") for column in columns or []]
    if not all(field and title for field, _, title in pairs):
        raise UsageError("--map: write FIELD=COLUMN, such as title=Problem")
    options: dict[str, Any] = {
        "format": form,
        "decimal": decimal,
        "encoding": encoding,
        "source": source,
        "name": name,
        "project": project,
        "parent": parent,
        "code": code,
        "input": input_name,
        "transform": not no_transform,
        "map": {field: title for field, _, title in pairs},
    }
    overrides = {"intake": {"date_order": date_order}} if date_order else {}
    with open_mill(**overrides) as mill:
        with closing(ImportIndexer(mill)) as indexer, late.progress_bar("Ingesting") as show:

            def on_batch(sofar: "IngestReport", share: float | None) -> None:
                show(f"{sofar.read:,} read", share)
                indexer.note_batch(sofar, share)

            report = mill.ingest_paths(*paths, progress=on_batch, **options)
            if wait:
                show("waiting for the workers", None)
                late.services_of(mill).pipeline.wait_for_input()
            show("indexing", None)
            indexer.finish()
        if not no_embed:
            embed_with_progress(mill)
    finish(report, as_json, summary_of(report))


def delete(
    refs: Annotated[list[str], typer.Argument(metavar="REF...", help="As <source>:<id>, such as youtrack:PAY-12.")],
    wait: WaitFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Delete artifacts, and withdraw all that came of them."""
    with open_mill() as mill:
        report = mill.delete(*refs, wait=wait)
    finish(report, as_json, f"Recorded {counted(report.accepted, 'deletion')}.", has_letters=False)


def replay(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Only these letters.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="CODE", help="Only letters with this reason.")] = None,
    discard: Annotated[bool, typer.Option("--discard", help="Close the letters without sending them.")] = False,
    all_scopes: AllScopesFlag = False,
    wait: WaitFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Send dead letters in again. Those that are refused again stay."""
    with open_mill() as mill:
        report = mill.replay(*ids or [], reason=reason, discard=discard, all_scopes=all_scopes)
        if wait:
            mill.wait()
    done = f"{report.accepted:,} {'discarded' if discard else 'sent in again'}"
    finish(report, as_json, f"Found {counted(report.read, 'dead letter')}: {done}, {report.rejected:,} still refused.")


COMMANDS = (ingest, sync, delete, replay)
