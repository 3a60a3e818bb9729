"""The log of a long-running process, as text or as JSON Lines.

Our own messages name ids, files and topics, and never quote content. An error raised by a library or by a bug may,
so unless `log.user_text` is set, such an error is logged as its type and its traceback.
"""

import copy
import json
import logging
import traceback
from datetime import UTC, datetime

from factmill.errors import FactmillError
from factmill.settings.telemetry import Log
from factmill.telemetry import tracing

_MAY_QUOTE = (ValueError, LookupError, TypeError, AttributeError, AssertionError)


class LogLines(logging.Formatter):
    """Formats the log. A record's `fields`, given as `extra={"fields": {...}}`, become members of its JSON."""

    def __init__(self, settings: Log) -> None:
        super().__init__()
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        message = self._message(record)
        error = record.exc_info[1] if record.exc_info else None
        if self._settings.format == "text":
            line = f"{self.formatTime(record)} {record.levelname} {' '.join(message.splitlines())}"
            return f"{line}\n{self._traceback(error)}" if error else line
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message,
            **getattr(record, "fields", {}),
        }
        parent = tracing.carrier().get("traceparent")
        if parent:
            _, entry["trace_id"], entry["span_id"], _ = parent.split("-")
        if error:
            entry |= {"error": type(error).__name__, "traceback": self._traceback(error)}
        return json.dumps(entry, default=str)

    def _message(self, record: logging.LogRecord) -> str:
        if not self._settings.user_text and isinstance(record.args, tuple):
            record = copy.copy(record)
            record.args = tuple(_without_user_text(argument) for argument in record.args or ())
        return record.getMessage()

    def _traceback(self, error: BaseException) -> str:
        if self._settings.user_text:
            return "".join(traceback.format_exception(error)).rstrip()
        is_plain = isinstance(error, FactmillError | OSError) and not isinstance(error, _MAY_QUOTE)
        message = error if is_plain else "(log.user_text shows the message)"
        frames = "".join(traceback.format_tb(error.__traceback__))
        return f"Traceback (most recent call last):\n{frames}{type(error).__name__}: {message}"


def _without_user_text(argument: object) -> object:
    if isinstance(argument, _MAY_QUOTE):
        return type(argument).__name__
    return argument
