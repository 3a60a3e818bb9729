"""Puts changed settings in force in a store that exists."""

from collections.abc import Callable
from contextlib import closing

from factmill.application.estimates import estimate
from factmill.models.changes import ApplyReport
from factmill.settings import Settings
from factmill.streams.engine import Engine, OnSwept
from factmill.streams.manifest import PARTITIONS
from factmill.streams.topology import Topology


class ApplyService:
    """It opens an engine of its own, since the one that other services share refuses settings that are not in force."""

    def __init__(self, settings: Settings, topology: Topology, open_engine: Callable[[], Engine]) -> None:
        self._settings = settings
        self._topology = topology
        self._open_engine = open_engine

    def apply(self, dry_run: bool, wait: bool, on_progress: OnSwept | None) -> ApplyReport:
        with closing(self._open_engine()) as engine:
            manifest = engine.manifest
            changes = [change for change in manifest.changes(self._topology.shape) if change.setting != PARTITIONS]
            if dry_run and changes:
                effect = estimate(engine, self._topology.under(manifest), self._topology)
                return ApplyReport(changes=changes, dry_run=True, estimate=effect)
            if dry_run:
                return ApplyReport(changes=[], dry_run=True, done=not engine.sweeps())
            engine.apply()
            if wait or not self._settings.broker:
                engine.finish_sweeps(on_progress=on_progress)
                engine.wait()
            return ApplyReport(changes=changes, done=not engine.sweeps())
