"""Commands that manage watches."""

import sys
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from factmill.cli.flags import (
    FilterFlag,
    FormatFlag,
    LimitFlag,
    NoLlmFlag,
    OptionFlag,
    QuestionArgument,
    SinceFlag,
    UntilFlag,
    answer_options,
    read_filters,
)
from factmill.cli.options import JsonFlag, open_mill, with_settings
from factmill.cli.output import counted, print_json, say, warn, write_json
from factmill.errors import FactmillError, UsageError

if TYPE_CHECKING:
    from factmill.application.mill import Mill
    from factmill.models.watches import Watch, WatchUpdate

watch = typer.Typer(name="watch", help="Questions that stay answered.", no_args_is_help=True, rich_markup_mode=None)


def add(
    query: QuestionArgument,
    name: Annotated[str | None, typer.Option("--id", metavar="NAME", help="Unset: made from the question.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Show the answer, and each change until Ctrl-C.")] = False,
    output_format: FormatFlag = None,
    limit: LimitFlag = None,
    no_llm: NoLlmFlag = False,
    filters: FilterFlag = None,
    since: SinceFlag = None,
    until: UntilFlag = None,
    more: OptionFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Keep a question answered. Each new answer goes to the `answers` topic and the event stream."""
    # The watch outlasts the terminal, so its format does not depend on there being one.
    options = answer_options({"limit": limit}, output_format, no_llm, more, as_json=True)
    if "id" in options:
        raise UsageError("--option id: is not an option; write --id")
    with open_mill() as mill:
        added = mill.add_watch(" ".join(query), id=name, filters=read_filters(filters, since, until), **options)
        if follow:
            with suppress(KeyboardInterrupt):
                _follow(mill, added, as_json)
        elif as_json:
            print_json(added)
        else:
            say(f"Watching {added.id}: {added.query}")
            warn("It is kept up while `factmill serve` runs, or `watch add --follow`.")


def list_watches(as_json: JsonFlag = False) -> None:
    """List the watches, with what each last cited."""
    with open_mill() as mill:
        found = mill.watches()
    if as_json:
        print_json([one.model_dump(mode="json") for one in found])
        return
    for one in found:
        say(f"{one.id}  {' '.join(one.query.split())}\n    {_state_text(one)}")
    if not found:
        warn('There are no watches. `factmill watch add "QUESTION"` adds one.')


def remove(ids: Annotated[list[str], typer.Argument(metavar="ID...", help="As `watch list` shows them.")]) -> None:
    """End watches."""
    with open_mill() as mill:
        unknown = [one for one in dict.fromkeys(ids) if not mill.remove_watch(one)]
    if unknown:
        raise FactmillError(f"there is no watch {unknown[0]!r} in this scope")
    say(f"Removed {', '.join(dict.fromkeys(ids))}.")


def _state_text(one: "Watch") -> str:
    if one.error:
        return f"cannot be answered: {one.error}"
    if not one.updated:
        return "not answered yet"
    cited = ", ".join(dict.fromkeys(source.ref for source in one.cited)) or "nothing"
    return f"{counted(one.revision, 'answer')}, the last on {one.updated:%Y-%m-%d %H:%M} UTC, citing {cited}"


def _follow(mill: "Mill", added: "Watch", as_json: bool) -> None:
    warn(f"Watching {added.id}. Ctrl-C stops following, and `factmill watch remove {added.id}` ends the watch.")
    with closing(mill.follow_watches()) as updates:
        # A server may have sent the first answer already.
        if not as_json and any(one.updated for one in mill.watches() if one.id == added.id):
            say(mill.ask(added.query, **added.options).answer + "\n")
            sys.stdout.flush()
        for update in updates:
            if update.id != added.id:
                continue
            if as_json:
                write_json(update.model_dump_json().encode())
            else:
                say(_update_text(update))
            sys.stdout.flush()


def _update_text(update: "WatchUpdate") -> str:
    """Head the new answer with the sources that came (+), changed (~) and went (-)."""
    added = dict.fromkeys(source.ref for source in update.added)
    removed = dict.fromkeys(source.ref for source in update.removed)
    changes = [f"{'~' if ref in removed else '+'}{ref}" for ref in added]
    changes += [f"-{ref}" for ref in removed if ref not in added]
    return f"--- {update.updated:%H:%M:%S} UTC  {' '.join(changes)}".rstrip() + f"\n{update.answer}\n"


for _name, _command in (("add", add), ("list", list_watches), ("remove", remove)):
    watch.command(_name)(with_settings(_command))

COMMANDS = (watch,)
