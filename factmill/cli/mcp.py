"""The command that serves coding assistants."""

from pathlib import Path
from typing import Annotated

import typer

from factmill.application.heap import keep_heap_small
from factmill.cli import late
from factmill.cli.options import open_mill
from factmill.cli.output import log_to_stderr


def mcp(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH...]", help="Ingest these, and again whenever they change.", show_default=False),
    ] = None,
    code: Annotated[bool, typer.Option("--code", help="Also take a git repository's source files.")] = False,
) -> None:
    """Serve MCP on standard input and output."""
    keep_heap_small()
    log_to_stderr(long_running=True)
    with open_mill() as mill:
        late.serve_stdio(mill, paths or [], code)


COMMANDS = (mcp,)
