"""The command that scores search."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from factmill.cli import late
from factmill.cli.options import JsonFlag, by_section, load_settings, pairs_of
from factmill.cli.output import print_json, say, say_degraded
from factmill.cli.progress import embed_or_stop

if TYPE_CHECKING:
    from factmill.models.evaluation import Comparison, Quality


def eval(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Artifacts, queries.jsonl and qrels.tsv.")],
    compare: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Also score with this setting changed.")
    ] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Look for better weights.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Score search on a judged collection."""
    changes = pairs_of("--compare", compare)
    other = (dict(changes), load_settings(**by_section(changes, {}))) if changes else None
    report = late.evaluate(folder, load_settings(), other, tune, embed_or_stop)
    if as_json:
        print_json(report)
        return
    say(f"Present settings: {_measures(report)}")
    if report.compared:
        _show_comparison("With", report.compared)
    if report.tuned:
        _show_comparison("Tuned on half the queries, and on the others:", report.tuned)
    say_degraded(report.degraded)


def _measures(quality: "Quality") -> str:
    return (
        f"nDCG@10 {quality.ndcg_at_10:.4f}, MRR@10 {quality.mrr_at_10:.4f}, "
        f"recall@100 {quality.recall_at_100:.4f} over {quality.queries:,} queries"
    )


def _show_comparison(title: str, comparison: "Comparison") -> None:
    low, high = comparison.interval
    changes = " ".join(f"{name}={value}" for name, value in comparison.settings.items())
    say(f"{title} {changes or 'no change'}: {_measures(comparison.quality)}")
    line = f"  nDCG@10 {comparison.difference:+.4f} (95% interval {low:+.4f} to {high:+.4f}); "
    line += f"{comparison.better:,} better, {comparison.worse:,} worse"
    if low <= 0 <= high:
        line += "; could be chance"
    say(line)


COMMANDS = (eval,)
