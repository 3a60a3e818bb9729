"""The command that changes a store's rules in place, and repairs a store."""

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
    from factmill.models.changes import ApplyReport, Estimate, LossKind, RecordChanges, RepairReport

_LOSSES: "dict[LossKind, str]" = {
    "missing": "was deleted",
    "recreated": "was deleted and created again",
    "cut short": "had lost its end",
    "differs": "differed from what the artifacts give",
}


def apply(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and write nothing.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="On Kafka, return only once the workers have done it.")] = False,
    repair: Annotated[bool, typer.Option("--repair", help="First write any lost topic or table again.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Make these settings the store's own, and derive again what they change."""
    with open_mill() as mill:
        report = mill.apply(dry_run=True, repair=repair) if dry_run else _apply_with_progress(mill, wait, repair)
        if as_json:
            print_json(report)
        else:
            _say_report(report)
        has_new_ids = any(change.setting.startswith("dedup.") for change in report.changes)
        has_losses = bool(report.repair and report.repair.lost)
        if (has_new_ids or has_losses) and not dry_run:
            # Either may leave facts without their vectors.
            embed_with_progress(mill)


def _apply_with_progress(mill: "Mill", wait: bool, repair: bool) -> "ApplyReport":
    """Off a terminal, a line now and then stands in for the bar."""
    noticed = time.monotonic()

    def on_progress(sweeps: Mapping[str, int]) -> None:
        nonlocal noticed
        show(sweeps_in_words(sweeps), None)
        if time.monotonic() - noticed > NOTICE_SECONDS and not sys.stderr.isatty():
            noticed = time.monotonic()
            warn(f"Deriving again: {sweeps_in_words(sweeps)}. Ctrl-C loses nothing.")

    with late.progress_bar("Deriving again") as show:
        return mill.apply(wait=wait, repair=repair, progress=on_progress)


def _say_report(report: "ApplyReport") -> None:
    if report.repair:
        _say_repair(report.repair, report.dry_run)
        if not report.changes:
            return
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
    _say_records(estimate.records)


def _say_repair(repair: "RepairReport", dry_run: bool) -> None:
    for loss in repair.lost:
        say(f"{loss.name} {_LOSSES[loss.kind]}.")
        if loss.not_recovered:
            say(f"  Cannot be had back: {loss.not_recovered}")
    if repair.written:
        say("")
        _say_records(repair.written)
    if repair.to_create:
        say(f"Create these first, as `factmill topics` lists them: {', '.join(repair.to_create)}")
    if not repair.checked:
        say("The results were not compared with the artifacts, since work is waiting. Try again once it is done.")
    elif not repair.lost:
        say("Nothing is lost, so nothing was repaired.")
    if repair.lost and dry_run:
        say("Nothing was written. Without --dry-run, this repairs the store.")
    elif repair.stops_workers:
        say("Repaired. The workers have exited, and can be started again.")
    elif repair.lost:
        say("Repaired.")


def _say_records(by_name: Mapping[str, "RecordChanges"]) -> None:
    width = max(map(len, by_name)) + 1
    say(f"{'':<{width}}{'added':>10}{'changed':>10}{'removed':>10}")
    for name, records in by_name.items():
        say(f"{name:<{width}}{records.added:>10,}{records.changed:>10,}{records.removed:>10,}")
    say("")


COMMANDS = (apply,)
