"""The models in force. They live in a compacted topic, so every node ends up with the same ones."""

import hashlib
import logging
import threading
from collections.abc import Mapping

from pydantic import ValidationError

from factmill.errors import FactmillError
from factmill.models.feedback import Trial
from factmill.models.fields import Frozen
from factmill.processors.topics import RANKERS
from factmill.streams.engine import Delivery, Engine, PartitionRecords, read_to_end

log = logging.getLogger(__name__)

FORMAT = 1
_KEPT_VERSIONS = 10
_POLL_SECONDS = 0.2


class ModelVersion(Frozen):
    number: int
    weights: dict[str, float]


class Ranker(Frozen):
    """A scope's or a user's model, with its past."""

    format: int = FORMAT
    versions: list[ModelVersion] = []
    """The one in force first."""
    last_trial: Trial | None = None
    learns_from: float = 0
    """When the model last changed. Earlier feedback is on another ranking, and would make the same change again."""
    promotions: int = 0
    rejections: int = 0
    rollbacks: int = 0

    @property
    def weights(self) -> Mapping[str, float]:
        return self.versions[0].weights if self.versions else {}

    def after(self, trial: Trial, weights: dict[str, float]) -> "Ranker":
        if not trial.promoted:
            return self.model_copy(update={"last_trial": trial, "rejections": self.rejections + 1})
        versions = [ModelVersion(number=self.promotions + 1, weights=weights), *self.versions][:_KEPT_VERSIONS]
        changes = {"last_trial": trial, "versions": versions, "learns_from": trial.time.timestamp()}
        return self.model_copy(update=changes | {"promotions": self.promotions + 1})

    def rolled_back(self, now: float) -> "Ranker":
        changes = {"versions": self.versions[1:], "learns_from": now, "rollbacks": self.rollbacks + 1}
        return self.model_copy(update=changes)


class Rankers:
    """Follows the topic on a thread, so that no search waits for the broker."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._reader = engine, engine.reader([RANKERS])
        self._held: dict[tuple[str, str], tuple[Ranker, str]] = {}
        self._lock, self._stop = threading.Lock(), threading.Event()
        self.refresh()
        self._thread = threading.Thread(target=self._follow, name="factmill-rankers", daemon=True)
        self._thread.start()

    def get(self, scope: str, user: str | None) -> Ranker:
        return self._held.get((scope, user or ""), (Ranker(), ""))[0]

    def in_force(self, scope: str, user: str | None) -> tuple[Mapping[str, float], str]:
        """The user's weights or else the scope's, and a name for them. Both are empty if there is no model."""
        for owner in (user or "", ""):
            if (held := self._held.get((scope, owner))) and held[0].versions:
                return held[0].weights, held[1]
        return {}, ""

    def users(self, scope: str) -> int:
        return sum(bool(own == scope and user and r.versions) for (own, user), (r, _) in self._held.copy().items())

    def publish(self, scope: str, user: str | None, ranker: Ranker) -> None:
        delivery = Delivery()
        delivery.add(RANKERS, (f"{scope}/{user or ''}".encode(), ranker.model_dump_json().encode()))
        self._engine.send(delivery)
        self.refresh()

    def refresh(self) -> None:
        with self._lock:
            for run in read_to_end(self._reader):
                self._take(run)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        self._reader.close()

    def _follow(self) -> None:
        while not self._stop.wait(_POLL_SECONDS):
            try:
                with self._lock:
                    for run in self._reader.poll(0):
                        self._take(run)
            except FactmillError as error:
                log.debug("the learned models stay as they are for now: %s", error)

    def _take(self, run: PartitionRecords) -> None:
        for record in run.records:
            scope, _, user = (record.key or b"").decode(errors="replace").partition("/")
            try:
                ranker = Ranker.model_validate_json(record.value or b"{}")
            except ValidationError:
                ranker = None
            if ranker is None or ranker.format > FORMAT:
                log.warning("A learned model of the scope %s is in a format that this version cannot read.", scope)
                continue
            # The rollbacks are in it so that a result computed across a change is never taken for the older model's.
            named = repr((sorted(ranker.weights.items()), ranker.rollbacks))
            self._held[scope, user] = ranker, hashlib.sha256(named.encode()).hexdigest()[:16]
