"""The command that changes a store's rules in place."""

import sys
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from factmill.cli import late
from factmill.cli.options import JsonFlag, open_mill
from factmill.cli.output import counted, print_json, say, warn
from factmill.cli.progress import NOTICE_SECONDS, embed_with_progress, sweeps_in_words

if TYPE_CHECKING:
    from factmill.application.mill import Mill
    from factmill.models.changes import ApplyReport, Estimate


def apply(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and write nothing.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="On Kafka, return only once the workers have done it.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Make these settings the store's own, and derive again what they change."""
    with open_mill() as mill:
        report = mill.apply(dry_run=True) if dry_run else _apply_with_progress(mill, wait)
        if as_json:
            print_json(report)
        else:
            _say_report(report)
        if any(change.setting.startswith("dedup.") for change in report.changes) and not dry_run:
            # A fact that has a new id needs its vectors again.
            embed_with_progress(mill)


def _apply_with_progress(mill: "Mill", wait: bool) -> "ApplyReport":
    """Off a terminal, a line now and then stands in for the bar."""
    noticed = time.monotonic()

    def on_progress(sweeps: Mapping[str, int]) -> None:
        nonlocal noticed
        show(sweeps_in_words(sweeps), None)
        if time.monotonic() - noticed > NOTICE_SECONDS and not sys.stderr.isatty():
            noticed = time.monotonic()
            warn(f"Deriving again: {sweeps_in_words(sweeps)}. Ctrl-C loses nothing.")

    with late.progress_bar("Deriving again") as show:
        return mill.apply(wait=wait, progress=on_progress)


def _say_report(report: "ApplyReport") -> None:
    for change in report.changes:
        say(str(change))
    if report.estimate:
        _say_estimate(report.estimate)
    changed = counted(len(report.changes), "change")
    if report.dry_run and report.changes:
        say(f"Nothing was written. Without --dry-run, this applies {changed}.")
    elif report.changes and report.done:
        say(f"Applied {changed}.")
    elif report.changes:
        say(f"Applied {changed}. The workers are deriving again, and `factmill status` shows how far they are.")
    elif report.done:
        say("These settings are in force already.")
    else:
        say("These settings are in force already. `factmill status` shows how far the results have followed.")


def _say_estimate(estimate: "Estimate") -> None:
    if estimate.sampled == estimate.artifacts:
        say(f"\nOn all of the {counted(estimate.artifacts, 'artifact')}:")
    else:
        say(f"\nOn a sample of {estimate.sampled:,} of the {estimate.artifacts:,} artifacts:")
    say(f"{'':<14}{'added':>9}{'changed':>9}{'removed':>9}")
    for kind, records in estimate.records.items():
        say(f"{kind:<14}{records.added:>9,}{records.changed:>9,}{records.removed:>9,}")
    say("")


COMMANDS = (apply,)
