"""Commands that search and serve."""

import sys
import textwrap
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factmill.cli.options import Json, _value, load_settings, open_mill
from factmill.cli.output import counted, log_to_stderr, print_json, say, warn
from factmill.cli.progress import progress_bar
from factmill.errors import UsageError

if TYPE_CHECKING:
    from factmill.application.mill import Mill
    from factmill.models.evaluation import Comparison, Quality
    from factmill.models.search import Chunk, Hit

Words = Annotated[list[str] | None, typer.Argument(metavar="[QUERY]", help="Plain text.", show_default=False)]
Filter = Annotated[
    list[str] | None,
    typer.Option(
        "--filter", "-f", metavar="NAME=VALUE", help="source, type or a metadata name. Repeat a name for any of."
    ),
]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="Only versions from this time on.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Only versions before this time.")]
Working = Annotated[
    list[str] | None, typer.Option("--context", metavar="TEXT", help="A file, ticket or earlier query to favour.")
]
User = Annotated[str | None, typer.Option(metavar="NAME", help="Use the ranking that was learned for this user.")]
Profile = Annotated[
    str | None, typer.Option(metavar="NAME", help="`factmill profiles` lists them. Unset: chosen from the query.")
]

_WIDTH = 110
_NOTICE_SECONDS = 15
_DEGRADED = {"vectors": "Searched by keyword only: there are no vectors.", "index": "The index may be out of date."}


def read_filters(assignments: list[str] | None, since: str | None = None, until: str | None = None) -> dict[str, Any]:
    filters: dict[str, Any] = {}
    for assignment in assignments or []:
        name, equals, value = assignment.partition("=")
        if not equals or not name:
            raise UsageError(f"--filter {assignment}: write NAME=VALUE")
        filters[name] = value if name in ("since", "until") else [*filters.get(name, []), value]
    return filters | {name: bound for name, bound in (("since", since), ("until", until)) if bound}


def search(
    query: Words = None,
    limit: Annotated[int | None, typer.Option("--limit", "-n", metavar="N", help="The most results.")] = None,
    filters: Filter = None,
    since: Since = None,
    until: Until = None,
    working: Working = None,
    cursor: Annotated[str | None, typer.Option(metavar="TEXT", help="Continue a listing.")] = None,
    user: User = None,
    as_json: Json = False,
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
    _say_degraded(found.degraded)


def context(
    query: Words = None,
    profile: Profile = None,
    max_tokens: Annotated[int | None, typer.Option(metavar="N", help="The budget. Unset: the profile's.")] = None,
    filters: Filter = None,
    since: Since = None,
    until: Until = None,
    working: Working = None,
    user: User = None,
    as_json: Json = False,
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
    _say_degraded(package.degraded)


def serve(
    port: Annotated[int | None, typer.Option(metavar="N", help="The port. 0 picks a free one.")] = None,
    host: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Any but loopback needs tokens.")] = None,
) -> None:
    """Serve the HTTP API. Embedded, this runs the stages too."""
    from factmill.api import server

    log_to_stderr(long_running=True)
    given = {name: value for name, value in (("port", port), ("host", host)) if value is not None}
    with open_mill(server=given) as mill:
        server.serve(mill)


def eval(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Artifacts, queries.jsonl and qrels.tsv.")],
    compare: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Also score with this setting changed.")
    ] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Look for better weights.")] = False,
    as_json: Json = False,
) -> None:
    """Score search on a judged collection."""
    from factmill.application.evaluation import evaluate

    changes: dict[str, str] = {}
    nested: dict[str, Any] = {}
    for assignment in compare or []:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--compare {assignment}: write NAME=VALUE")
        section, dot, entry = name.partition(".")
        changes[name] = value
        nested[section] = {**nested.get(section, {}), entry: _value(value)} if dot else _value(value)
    other = (changes, load_settings(**nested)) if changes else None
    report = evaluate(folder, load_settings(), other, tune, _embed_or_stop)
    if as_json:
        print_json(report)
        return
    say(f"Present settings: {_measures(report)}")
    for title, comparison in (
        ("With", report.compared),
        ("Tuned on half the queries, and on the others:", report.tuned),
    ):
        if comparison:
            _show_comparison(title, comparison)
    _say_degraded(report.degraded)


def _measures(quality: "Quality") -> str:
    return (
        f"nDCG@10 {quality.ndcg_at_10:.4f}, MRR@10 {quality.mrr_at_10:.4f}, "
        f"recall@100 {quality.recall_at_100:.4f} over {quality.queries:,} queries"
    )


def _show_comparison(title: str, comparison: "Comparison") -> None:
    low, high = comparison.interval
    changes = " ".join(f"{name}={value}" for name, value in comparison.settings.items())
    say(f"{title} {changes or 'no change'}: {_measures(comparison.quality)}")
    say(
        f"  nDCG@10 {comparison.difference:+.4f} (95% interval {low:+.4f} to {high:+.4f}); "
        f"{comparison.better:,} better, {comparison.worse:,} worse" + ("; could be chance" if low <= 0 <= high else "")
    )


def embed_with_progress(mill: "Mill") -> None:
    """What `ingest` does last."""
    try:
        _embed_or_stop(mill)
    except KeyboardInterrupt:
        warn("Stopped embedding. Everything is found by keyword, and the next `ingest` or `serve` resumes.")


def _embed_or_stop(mill: "Mill") -> None:
    """Off a terminal, a line now and then stands in for the bar."""
    if mill.settings.broker or not mill._models:
        return
    began = noticed = time.monotonic()

    def on_progress(done: int, due: int) -> None:
        nonlocal noticed
        show(f"{done:,} of {due:,} facts", done / due if due else None)
        if (now := time.monotonic()) - noticed > _NOTICE_SECONDS and done and not sys.stderr.isatty():
            noticed, left = now, (now - began) / done * (due - done)
            warn(f"Embedded {done:,} of {due:,} facts; about {left / 60:,.1f} min left. Ctrl-C loses nothing.")

    with progress_bar("Embedding") as show:
        mill.embed(on_progress)


def _show(number: int, hit: "Hit", terms: list[str]) -> None:
    from factmill.retrieval.assembly import best_part

    title = hit.content.partition("\n")[0]
    is_short = len(title) <= 2 * _WIDTH
    rest = hit.passage.removeprefix(title) if is_short else hit.passage
    excerpt = " ".join(rest.replace("```", "").split())
    part = best_part(excerpt, 2 * _WIDTH - 20, frozenset(terms), len)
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


def _say_degraded(degraded: list[str]) -> None:
    for name in degraded:
        warn(_DEGRADED.get(name, f"Searched without {name}."))


COMMANDS = (search, context, serve, eval)
