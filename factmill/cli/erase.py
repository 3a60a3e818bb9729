"""The command that erases artifacts, or a tenant, from everything that is stored."""

import math
import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from factmill.cli import late
from factmill.cli.options import JsonFlag, open_mill, scope_on_command_line
from factmill.cli.output import SOME_REFUSED, counted, print_json, say, warn
from factmill.errors import UsageError

if TYPE_CHECKING:
    from factmill.models.erasure import EraseReport, Remainder

_HOUR_SECONDS = 3600
_DAY_SECONDS = 86_400
_LINE_WIDTH = 100


def erase(
    refs: Annotated[
        list[str] | None, typer.Argument(metavar="[REF]...", help="As <source>:<id>, such as youtrack:PAY-12.")
    ] = None,
    everything: Annotated[bool, typer.Option("--everything", help="Erase the tenant that --scope names.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before erasing a tenant.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Delete artifacts with their comments, and remove their text from everything that is stored."""
    scope = scope_on_command_line()
    if everything and scope is None:
        raise UsageError("--everything needs --scope NAME on the command line; the settings' scope is never assumed")
    with open_mill() as mill:
        if everything and not refs and not yes:
            store = mill.settings.broker or mill.settings.data
            question = (
                f"Erase all artifacts, watches, sessions and feedback of the scope {scope!r} in {store} for good?"
            )
            typer.confirm(question, abort=True, err=True)
        with late.progress_bar("Erasing") as show:
            show("writing the files anew", None)
            report = mill.erase(*refs or [], scope=scope, everything=everything)
    if everything and not report.erased:
        warn(f"The scope {report.scope!r} had no artifacts.")
    for ref in report.unknown:
        warn(f"No artifact {ref} is stored in the scope {report.scope!r}. `factmill show` finds an artifact's ref.")
    if as_json:
        print_json(report)
    else:
        _say_report(report)
    if report.unknown:
        raise typer.Exit(SOME_REFUSED)


def _say_report(report: "EraseReport") -> None:
    erased = counted(report.erased, "artifact")
    if report.dead_letters:
        erased += f" and {counted(report.dead_letters, 'dead letter')}"
    say(f"Erased {erased} in the scope {report.scope!r}.")
    for ref, other in report.still_supported.items():
        say(f"The text of {ref} stays, because {other} has it too.")
    topics = []
    for remainder in report.remainders:
        if remainder.reason == "in_use":
            say(f"Another process is using the index {remainder.place}, and has not shredded it yet. Erase again.")
        elif remainder.reason == "unreachable":
            say(f"Redis did not answer, so cached results may stay there {_how_long(remainder)}. Erase again.")
        else:
            topics.append(remainder)
    if topics:
        _say_topics(topics)


def _say_topics(topics: "list[Remainder]") -> None:
    names_by_wait: dict[str, list[str]] = {}
    for topic in topics:
        names_by_wait.setdefault(f"Until {topic.reason}, {_how_long(topic)}:", []).append(topic.place)
    say("\nThe brokers may still have the text in these topics.")
    for wait, names in names_by_wait.items():
        say(wait)
        say(textwrap.indent(textwrap.fill(", ".join(names), _LINE_WIDTH, break_on_hyphens=False), "  "))
    say("\nA broker compacts a partition's newest segment only after a later write has closed it.")
    say("Workers and other query nodes shred their folders now, or when they next start.")


def _how_long(remainder: "Remainder") -> str:
    if remainder.seconds is None:
        setting = "max.compaction.lag.ms" if remainder.reason == "compaction" else "retention.ms"
        return f"with no known limit ({setting} sets one)"
    if remainder.seconds < 2 * _DAY_SECONDS:
        return f"for at most {counted(math.ceil(remainder.seconds / _HOUR_SECONDS), 'hour')}"
    return f"for at most {counted(math.ceil(remainder.seconds / _DAY_SECONDS), 'day')}"


COMMANDS = (erase,)
