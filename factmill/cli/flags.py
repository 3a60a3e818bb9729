"""The flags that the commands which search, answer and watch have in common."""

import sys
from typing import Annotated, Any

import typer

from factmill.cli.options import pairs_of
from factmill.errors import UsageError

QueryArgument = Annotated[list[str] | None, typer.Argument(metavar="[QUERY]", help="Plain text.", show_default=False)]
FilterFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--filter", "-f", metavar="NAME=VALUE", help="source, type or a metadata name. Repeat a name for any of."
    ),
]
SinceFlag = Annotated[str | None, typer.Option(metavar="TIME", help="Only versions from this time on.")]
UntilFlag = Annotated[str | None, typer.Option(metavar="TIME", help="Only versions before this time.")]
ContextFlag = Annotated[
    list[str] | None, typer.Option("--context", metavar="TEXT", help="A file, ticket or earlier query to favour.")
]
UserFlag = Annotated[str | None, typer.Option(metavar="NAME", help="Use the ranking that was learned for this user.")]
ProfileFlag = Annotated[
    str | None, typer.Option(metavar="NAME", help="`factmill profiles` lists them. Unset: chosen from the query.")
]
QuestionArgument = Annotated[list[str], typer.Argument(metavar="QUERY", help="Plain text.", show_default=False)]
FormatFlag = Annotated[
    str | None,
    typer.Option(
        "--format", metavar="NAME", help="markdown, plain or json. Unset: plain on a terminal, else markdown."
    ),
]
TemplateFlag = Annotated[
    str | None, typer.Option(metavar="NAME", help="The template. `factmill templates` lists them.")
]
MaxTokensFlag = Annotated[int | None, typer.Option(metavar="N", help="The most to write, without the Sources list.")]
LimitFlag = Annotated[int | None, typer.Option("--limit", "-n", metavar="N", help="How many matches a listing shows.")]
LanguageFlag = Annotated[str | None, typer.Option(metavar="NAME", help="What an LLM writes in, if not the question's.")]
SessionFlag = Annotated[str | None, typer.Option(metavar="NAME", help="Keep the turn, and read follow-ups against it.")]
NoLlmFlag = Annotated[bool, typer.Option("--no-llm", help="Quote the sources even if an LLM is set.")]
OptionFlag = Annotated[
    list[str] | None,
    typer.Option("--option", "-o", metavar="NAME=VALUE", help="Any option of an answer, such as unsupported=mark."),
]


def read_filters(assignments: list[str] | None, since: str | None, until: str | None) -> dict[str, Any]:
    filters: dict[str, Any] = {}
    for name, value in pairs_of("--filter", assignments):
        filters[name] = value if name in ("since", "until") else [*filters.get(name, []), value]
    return filters | {name: bound for name, bound in (("since", since), ("until", until)) if bound}


def answer_options(
    named: dict[str, Any], output_format: str | None, no_llm: bool, more: list[str] | None, as_json: bool
) -> dict[str, Any]:
    usual = {"format": "plain" if sys.stdout.isatty() and not as_json else "markdown"}
    flags = named | {"format": output_format, "llm": False if no_llm else None}
    others = dict(pairs_of("--option", more))
    if taken := others.keys() & {"query", "filters", "on_event"}:
        raise UsageError(f"--option {taken.pop()}: is not an option")
    return usual | others | {name: value for name, value in flags.items() if value is not None}
