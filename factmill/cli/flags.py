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
    """Turn `--filter`, `--since` and `--until` into filters. A name that is repeated allows any of its values."""
    filters: dict[str, Any] = {}
    for name, value in pairs_of("--filter", assignments):
        if name in ("since", "until"):
            filters[name] = value
        else:
            filters.setdefault(name, []).append(value)
    if since:
        filters["since"] = since
    if until:
        filters["until"] = until
    return filters


def answer_options(
    named: dict[str, Any], output_format: str | None, no_llm: bool, more: list[str] | None, as_json: bool
) -> dict[str, Any]:
    """Turn flags into an answer's options. A flag of its own beats `--option`, which beats the usual format."""
    usual = {"format": "plain" if sys.stdout.isatty() and not as_json else "markdown"}
    flags = named | {"format": output_format, "llm": False if no_llm else None}
    others = dict(pairs_of("--option", more))
    for name in ("query", "filters", "on_event"):
        if name in others:
            raise UsageError(f"--option {name}: is not an option")
    return usual | others | {name: value for name, value in flags.items() if value is not None}
