"""Puts changed settings in force in a store that exists, and repairs it first if asked to."""

from collections.abc import Callable
from contextlib import closing

from factmill.application.estimates import estimate
from factmill.errors import FactmillError
from factmill.models.changes import ApplyReport, SettingChange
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

    def apply(self, dry_run: bool, wait: bool, repair: bool, on_progress: OnSwept | None) -> ApplyReport:
        with closing(self._open_engine()) as engine:
            repaired = engine.repair(dry_run) if repair else None
            if dry_run and repaired and repaired.lost:
                # An estimate needs a whole store.
                return ApplyReport(changes=self._changes_if_known(engine), dry_run=True, repair=repaired)
            changes = self._changes(engine)
            if dry_run and changes:
                effect = estimate(engine, self._topology.under(engine.manifest), self._topology)
                return ApplyReport(changes=changes, dry_run=True, estimate=effect, repair=repaired)
            if dry_run:
                return ApplyReport(changes=[], dry_run=True, done=not engine.sweeps(), repair=repaired)
            engine.apply()
            if wait or not self._settings.broker:
                engine.finish_sweeps(on_progress=on_progress)
                engine.wait()
            return ApplyReport(changes=changes, done=not engine.sweeps(), repair=repaired)

    def _changes(self, engine: Engine) -> list[SettingChange]:
        return [change for change in engine.manifest.changes(self._topology.shape) if change.setting != PARTITIONS]

    def _changes_if_known(self, engine: Engine) -> list[SettingChange]:
        """A store that has lost its manifest has no rules to compare with."""
        try:
            return self._changes(engine)
        except FactmillError:
            return []
