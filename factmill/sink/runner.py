"""Runs the sink, and waits while the database or the broker is down, or another sink is writing."""

import logging
import threading
import time
from contextlib import suppress
from typing import Literal, get_args

from factmill.errors import FactmillError, StorageError
from factmill.settings.telemetry import Metrics
from factmill.sink.copier import Copier
from factmill.sink.database import HeldByAnotherSink, SinkDatabase
from factmill.streams.engine import Engine
from factmill.telemetry import metrics
from factmill.telemetry.exposition import metrics_port

log = logging.getLogger(__name__)

SinkState = Literal["following", "standby", "outage"]

_RETRY_SECONDS = 1
_REPEAT_LOG_SECONDS = 60
_ONCE_WAIT_SECONDS = 60


class _StopRequested(Exception):
    """Ends the copying between two batches, and so rolls back a reload."""


def run_sink(
    engine: Engine, database: SinkDatabase, metrics_settings: Metrics, once: bool, stop: threading.Event
) -> None:
    """Keep the tables current until `stop` is set, which a signal handler may do.

    With `once`, it returns when they have caught up, and raises FactmillError if it ends in any other way. It then
    waits for at most a minute, so that scheduled runs do not pile up.
    """
    status = _SinkStatus(database.name)

    def after_batch() -> None:
        status.note_progress()
        if stop.is_set():
            raise _StopRequested

    metrics.SINK_LAG_SECONDS.set_function(status.lag_seconds)
    probes = {"/readyz": status.why_not_ready}
    with metrics_port(metrics_settings, metrics.REGISTRY, probes), suppress(_StopRequested):
        while not stop.is_set():
            try:
                with database.connect() as connection:
                    Copier(engine, database, connection, status.note_current).run(once, after_batch)
                return
            except (HeldByAnotherSink, StorageError) as obstacle:
                status.note_obstacle(obstacle)
                if once and status.waited_seconds() > _ONCE_WAIT_SECONDS:
                    raise FactmillError(f"gave up after {_ONCE_WAIT_SECONDS} s: {obstacle}") from None
            # `stop.wait` takes a lock that a signal handler on this thread could then never get.
            time.sleep(_RETRY_SECONDS)
    if once:
        raise FactmillError("stopped before the tables had caught up")


class _SinkStatus:
    """Tells the log, the metrics and the probe whether the sink is following the topics."""

    def __init__(self, database: str) -> None:
        self._database = database
        self._state: SinkState | None = None
        self._changed_at = 0.0
        self._logged = ""
        self._logged_at = 0.0
        self._current_at = time.time()

    def note_current(self, as_of: float) -> None:
        self._current_at = as_of

    def lag_seconds(self) -> float:
        return max(0, time.time() - self._current_at)

    def why_not_ready(self) -> str | None:
        if self._state is None:
            return "starting"
        if self._state == "outage":
            return "waiting for the database or the broker"
        return None

    def note_progress(self) -> None:
        if self._state != "following":
            log.info("Writing to %s.", self._database)
            self._logged = ""
            self._enter("following")

    def note_obstacle(self, obstacle: FactmillError) -> None:
        is_standby = isinstance(obstacle, HeldByAnotherSink)
        self._enter("standby" if is_standby else "outage")
        if is_standby:
            # The sink that writes reports the tables' lag.
            self.note_current(time.time())
        is_reminder_due = not is_standby and time.monotonic() - self._logged_at > _REPEAT_LOG_SECONDS
        if str(obstacle) != self._logged or is_reminder_due:
            log.warning("Waiting: %s", obstacle)
            self._logged = str(obstacle)
            self._logged_at = time.monotonic()

    def waited_seconds(self) -> float:
        return time.monotonic() - self._changed_at

    def _enter(self, state: SinkState) -> None:
        if state != self._state:
            self._state = state
            self._changed_at = time.monotonic()
        for each in get_args(SinkState):
            metrics.SINK_STATE.labels(each).set(each == state)
