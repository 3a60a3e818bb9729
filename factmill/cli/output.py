"""Results go to standard output; progress, logs and problems to standard error."""

import json
import logging
import re
import sys
from typing import TYPE_CHECKING, TextIO

import typer

from factmill.cli import late
from factmill.cli.options import load_settings

if TYPE_CHECKING:
    from factmill.models.reports import IngestReport

SOME_REFUSED = 3
_DEGRADED = {"vectors": "Found by keyword only, without stored vectors.", "index": "The index may be out of date."}
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CONTROL_IN_JSON = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


def printable(text: object) -> str:
    """Replace control characters, so that users' text cannot steer a terminal."""
    return _CONTROL.sub("\ufffd", str(text).replace("\r\n", "\n"))


def say(text: object = "") -> None:
    print(printable(text))


def warn(text: object) -> None:
    print(printable(text), file=sys.stderr)


def print_json(document: object) -> None:
    """Print a pydantic record, or plain JSON values."""
    dump = getattr(document, "model_dump", None)
    text = json.dumps(dump(mode="json") if dump else document, ensure_ascii=False, indent=2)
    write_json(text.encode(errors="backslashreplace"))


def write_json(encoded: bytes) -> None:
    """Print JSON that is encoded already. The control characters that JSON lets stand are escaped too."""
    escaped = _CONTROL_IN_JSON.sub(lambda control: b"\\u%04x" % ord(control[0].decode()), encoded)
    sys.stdout.buffer.write(escaped + b"\n")


def joined(separator: str, *parts: str | None) -> str:
    """Join the parts that are not empty."""
    return separator.join(part for part in parts if part)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def say_degraded(degraded: list[str]) -> None:
    for name in degraded:
        warn(_DEGRADED.get(name, f"Searched without {name}."))


def finish(report: "IngestReport", as_json: bool, summary: str, has_letters: bool = True) -> None:
    """Print a report, and exit with the status that says whether anything was refused."""
    for problem in report.problems:
        warn(f"{problem.origin}: {problem.detail} [{problem.reason}]")
    if report.rejected and has_letters:
        advice = "`factmill export dead-letters` has what was refused."
        unlisted = report.rejected - len(report.problems)
        warn(f"... and {unlisted:,} more. {advice}" if unlisted > 0 else advice)
    if as_json:
        print_json(report)
    else:
        say(summary)
    if report.rejected:
        raise typer.Exit(SOME_REFUSED)


class _PrintableLog(logging.StreamHandler[TextIO]):
    """A log line may name a file or an id that someone else chose."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def log_to_stderr(long_running: bool = False) -> None:
    """Send the log to standard error. A long-running command follows the `log` settings."""
    handler = _PrintableLog(sys.stderr)
    level = "INFO"
    if long_running:
        settings = load_settings().log
        handler.setFormatter(late.LogLines(settings))
        level = settings.level.upper()
    logging.basicConfig(format="%(message)s", level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("factmill").setLevel(level)
    # Their retries are noise beside the one line that says what failed.
    for library in ("aiokafka", "asyncio"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
