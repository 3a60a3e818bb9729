"""The one-shot command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from factmill.cli import late
from factmill.cli.options import load_settings
from factmill.cli.output import SOME_REFUSED, print_json, warn
from factmill.errors import UsageError


def enrich(
    file: Annotated[str, typer.Argument(metavar="[FILE]", help="The request, an array or JSON Lines.")] = "-",
    links: Annotated[bool, typer.Option("--links", help="Also find entities, links and conflicts.")] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Turn artifacts into facts in one shot, storing nothing."""
    settings = load_settings()
    try:
        request = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None
    result = late.enrich(request, settings, links=links)
    print_json(result)
    letters = result["audit"]["dead_letters"]
    if letters:
        warn(f"Refused {len(letters):,}, listed in audit.dead_letters. The first: {letters[0]['detail']}")
        raise typer.Exit(SOME_REFUSED)


COMMANDS = (enrich,)
