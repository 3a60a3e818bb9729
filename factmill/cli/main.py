"""The `factmill` command. Exit status: 0 done, 1 failed, 2 wrong usage, 3 done but some input was refused."""

import gc
import os
import sys
from typing import Annotated

import typer

from factmill import __version__
from factmill.application.heap import collect_cycles_rarely
from factmill.cli import (
    answers,
    apply,
    demo,
    enrich,
    erase,
    evaluation,
    export,
    ingest,
    inputs,
    kafka,
    learning,
    links,
    mcp,
    operations,
    profiles,
    search,
    sink,
    watches,
)
from factmill.cli.options import with_settings
from factmill.cli.output import log_to_stderr, say, warn
from factmill.errors import FactmillError, UsageError

_MODULES = (
    demo,
    ingest,
    erase,
    search,
    answers,
    watches,
    links,
    mcp,
    profiles,
    learning,
    export,
    sink,
    enrich,
    evaluation,
    kafka,
    inputs,
    apply,
    operations,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"factmill {__version__}")
        raise typer.Exit


def _group(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn issues, commits, metrics and docs into deduplicated facts with provenance."""
    log_to_stderr()


app.callback()(with_settings(_group, first=True))
for _module in _MODULES:
    for _command in _module.COMMANDS:
        # A group, such as `watch`, adds the common flags to its own commands.
        if isinstance(_command, typer.Typer):
            app.add_typer(_command)
        else:
            app.command()(with_settings(_command))


def main() -> None:
    collect_cycles_rarely()
    try:
        try:
            app(prog_name="factmill")
        finally:
            sys.stdout.flush()
            # As it exits, Python would search every object of every module for cycles, several times over.
            gc.freeze()
    except FactmillError as error:
        warn("factmill: " + " ".join(str(error).splitlines()))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            warn(f"factmill: {error}")
        sys.exit(1)
