"""Commands that back up and restore."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from factmill.cli.options import Json, Wait, load_settings, open_mill
from factmill.cli.output import counted, finish, print_json, say

if TYPE_CHECKING:
    from factmill.application.backups import Backup

File = Annotated[Path, typer.Argument(metavar="FILE", help="The backup, a zip file.", show_default=False)]


def backup(
    file: File,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier backup of that name.")] = False,
    as_json: Json = False,
) -> None:
    """Save the data folder, with all its scopes, as one file. It may be in use."""
    from factmill.application.backups import back_up

    made = back_up(load_settings(), file, overwrite)
    if as_json:
        print_json(made)
    else:
        say(f"Saved {_contents(made)} in {file}.")


def restore(file: File, wait: Wait = False, as_json: Json = False) -> None:
    """Restore a backup into a new data folder, or with --broker move it onto Kafka."""
    from factmill.application import backups

    with open_mill() as mill:
        found, sent = backups.restore(mill, file)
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


COMMANDS = (backup, restore)
