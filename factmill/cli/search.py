"""Commands that search."""

import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from factmill.cli import late
from factmill.cli.flags import (
    ContextFlag,
    FilterFlag,
    ProfileFlag,
    QueryArgument,
    SinceFlag,
    UntilFlag,
    UserFlag,
    read_filters,
)
from factmill.cli.options import JsonFlag, open_mill
from factmill.cli.output import counted, print_json, say, say_degraded, warn

if TYPE_CHECKING:
    from factmill.models.search import Chunk, Hit

_WIDTH = 110


def search(
    query: QueryArgument = None,
    limit: Annotated[int | None, typer.Option("--limit", "-n", metavar="N", help="The most results.")] = None,
    filters: FilterFlag = None,
    since: SinceFlag = None,
    until: UntilFlag = None,
    working: ContextFlag = None,
    cursor: Annotated[str | None, typer.Option(metavar="TEXT", help="Continue a listing.")] = None,
    user: UserFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the passages that match best. With filters and no query, list every match."""
    with open_mill() as mill:
        chosen = read_filters(filters, since, until)
        found = mill.search(
            " ".join(query or []), limit=limit, filters=chosen, cursor=cursor, context=working or (), user=user
        )
    if as_json:
        print_json(found)
        return
    for number, hit in enumerate(found.results, 1):
        _show(number, hit, found.query.terms)
    if found.query.since or found.query.until:
        bounds = (("from", found.query.since), ("before", found.query.until))
        warn("Only versions " + " and ".join(f"{word} {at:%Y-%m-%d %H:%M} UTC" for word, at in bounds if at) + ".")
    if found.total is not None:
        warn(
            f"{counted(found.total, 'fact')} in all." + (f" Next page: --cursor {found.cursor}" if found.cursor else "")
        )
    elif not found.results:
        warn("Nothing matches.")
    say_degraded(found.degraded)


def context(
    query: QueryArgument = None,
    profile: ProfileFlag = None,
    max_tokens: Annotated[int | None, typer.Option(metavar="N", help="The budget. Unset: the profile's.")] = None,
    filters: FilterFlag = None,
    since: SinceFlag = None,
    until: UntilFlag = None,
    working: ContextFlag = None,
    user: UserFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Pack the best passages into a token budget, in reading order."""
    with open_mill() as mill:
        chosen = read_filters(filters, since, until)
        package = mill.context(
            " ".join(query or []),
            profile=profile,
            max_tokens=max_tokens,
            filters=chosen,
            context=working or (),
            user=user,
        )
    if as_json:
        print_json(package)
        return
    for number, chunk in enumerate(package.chunks, 1):
        say(f"[{number}] {_source(chunk)}\n{chunk.text}\n")
    for link in package.relationships:
        say(f"{link.from_} {link.label if link.type == 'causal_dependency' else link.type} {link.to}")
    used = f"{package.total_tokens:,} of {package.max_tokens:,} tokens"
    warn(f"{counted(len(package.chunks), 'chunk')}, {used}, by the {package.profile} profile.")
    say_degraded(package.degraded)


def _show(number: int, hit: "Hit", terms: list[str]) -> None:

    title = hit.content.partition("\n")[0]
    is_short = len(title) <= 2 * _WIDTH
    rest = hit.passage.removeprefix(title) if is_short else hit.passage
    excerpt = " ".join(rest.replace("```", "").split())
    part = late.best_part(excerpt, 2 * _WIDTH - 20, frozenset(terms), len)
    excerpt = ("" if excerpt.startswith(part) else "… ") + part + ("" if excerpt.endswith(part) else " …")
    others = hit.supporter_count - 1 + len(hit.duplicates)
    say(f"{number}. {_source(hit)}  score {hit.score:.2f}" + (f"  +{others:,} alike" if others else ""))
    notes = [f"(linked: {hit.via.from_} {hit.via.label or hit.via.type} {hit.via.to})"] if hit.via else []
    for text in filter(None, (title if is_short else "", excerpt, *notes)):
        say(textwrap.fill(text, _WIDTH, initial_indent="   ", subsequent_indent="   "))
    say()


def _source(found: "Hit | Chunk") -> str:
    parent = found.parent
    parts = [
        found.provenance.ref,
        f"{found.timestamp:%Y-%m-%d}",
        parent
        and f"on {parent.key}" + (f" “{textwrap.shorten(parent.title, 70, placeholder='…')}”" if parent.title else ""),
        found.section and f"§ {found.section}",
        found.page and f"page {found.page}",
    ]
    return "  ".join(map(str, filter(None, parts)))


COMMANDS = (search, context)
