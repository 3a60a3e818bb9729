"""Commands for running a node: serving, its state, its cache and its backups."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from factmill.application.heap import keep_heap_small
from factmill.cli import late
from factmill.cli.options import AllScopesFlag, JsonFlag, WaitFlag, load_settings, open_mill, with_settings
from factmill.cli.output import counted, finish, log_to_stderr, print_json, say
from factmill.cli.progress import sweeps_in_words

if TYPE_CHECKING:
    from factmill.application.backups import Backup
    from factmill.models.reports import Status

cache = typer.Typer(name="cache", help="The cache of results.", no_args_is_help=True, rich_markup_mode=None)

BackupArgument = Annotated[Path, typer.Argument(metavar="FILE", help="The backup, a zip file.", show_default=False)]


def serve(
    port: Annotated[int | None, typer.Option(metavar="N", help="The port. 0 picks a free one.")] = None,
    host: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Any but loopback needs tokens.")] = None,
) -> None:
    """Serve the HTTP API. Embedded, this runs the stages too."""
    keep_heap_small()
    log_to_stderr(long_running=True)
    given = {name: value for name, value in (("port", port), ("host", host)) if value is not None}
    with open_mill(server=given) as mill:
        late.serve(mill)


def status(as_json: JsonFlag = False) -> None:
    """Show counts, lag and health, over all scopes. It exits with 1 if the store is damaged."""
    with open_mill() as mill:
        found = mill.status()
    if as_json:
        print_json(found)
    else:
        _say_status(found)
    if found.health == "damaged":
        raise typer.Exit(1)


def _say_status(found: "Status") -> None:
    workers = "" if found.workers is None else f", workers: {found.workers}"
    say(f"{found.engine} at {found.location}: {found.health}{workers}")
    for fault in found.faults:
        say(f"fault: {fault.detail}")
    for warning in found.warnings:
        say(f"warning: {warning.detail}")
    sweeps = {stage.name: stage.swept for stage in found.stages if stage.swept is not None}
    if sweeps:
        say(f"deriving again under new rules: {sweeps_in_words(sweeps)}")
    say(f"artifacts: {found.artifacts:,}   facts: {found.facts:,}   dead letters: {found.dead_letters:,}\n")
    width = max(12, *(len(stage.name) for stage in found.stages))
    say(f"{'stage':<{width}}{'lag':>9}   so far")
    for stage in found.stages:
        counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in sorted(stage.counts.items()))
        say(f"{stage.name:<{width}}{stage.lag:>9,}   {counts}".rstrip())


def flush(all_scopes: AllScopesFlag = False) -> None:
    """Void the cached results, in every tier and on every node."""
    with open_mill() as mill:
        mill.flush_cache(all_scopes=all_scopes)
        say(f"Flushed the cache of {'every scope' if all_scopes else f'the scope {mill.settings.scope}'}.")


def backup(
    file: BackupArgument,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier backup of that name.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Save the data folder, with all its scopes, as one file. It may be in use."""
    made = late.back_up(load_settings(), file, overwrite)
    if as_json:
        print_json(made)
    else:
        say(f"Saved {_contents(made)} in {file}.")


def restore(file: BackupArgument, wait: WaitFlag = False, as_json: JsonFlag = False) -> None:
    """Restore a backup into a new data folder, or with --broker move it onto Kafka."""
    with open_mill() as mill:
        found, sent = late.restore(mill, file)
        if sent and wait:
            mill.wait()
    what = f"{_contents(found)}, as of {found.created:%Y-%m-%d %H:%M} UTC,"
    if sent:
        finish(sent, as_json, f"Moved {what} onto Kafka at {mill.settings.broker}.")
    elif as_json:
        print_json(found)
    else:
        say(f"Restored {what} into {mill.settings.data}.")


def _contents(found: "Backup") -> str:
    return f"{counted(found.artifacts, 'artifact')} and {counted(found.facts, 'fact')}"


cache.command("flush")(with_settings(flush))

COMMANDS = (serve, status, cache, backup, restore)
