"""The models in force. They live in a compacted topic, so every node ends up with the same ones."""

import hashlib
import logging
import threading
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import ValidationError

from factmill.errors import FactmillError
from factmill.models.feedback import Trial
from factmill.models.fields import Frozen
from factmill.processors.topics import RANKERS
from factmill.streams.engine import Delivery, Engine, PartitionRecords, PositionsLost, read_to_end_or_restart

log = logging.getLogger(__name__)

FORMAT = 1
_KEPT_VERSIONS = 10
_POLL_SECONDS = 0.2


class ModelVersion(Frozen):
    """The weights that one promotion brought in."""

    number: int
    weights: dict[str, float]


class Ranker(Frozen):
    """A scope's or a user's model, with its past."""

    format: int = FORMAT
    versions: list[ModelVersion] = []
    """The newest version comes first, and is the one in force."""
    last_trial: Trial | None = None
    learns_from: float = 0
    """When the model last changed. Earlier feedback is on another ranking, and would make the same change again."""
    promotions: int = 0
    rejections: int = 0
    rollbacks: int = 0

    @property
    def weights(self) -> Mapping[str, float]:
        """The weights in force. They are empty if there is no model."""
        return self.versions[0].weights if self.versions else {}

    def after(self, trial: Trial, weights: dict[str, float]) -> "Ranker":
        """Return this ranker with a trial recorded, and with the new weights in force if the trial promoted them."""
        if not trial.promoted:
            return self.model_copy(update={"last_trial": trial, "rejections": self.rejections + 1})
        versions = [ModelVersion(number=self.promotions + 1, weights=weights), *self.versions][:_KEPT_VERSIONS]
        return self.model_copy(
            update={
                "last_trial": trial,
                "versions": versions,
                "learns_from": trial.time.timestamp(),
                "promotions": self.promotions + 1,
            }
        )

    def rolled_back(self, now: float) -> "Ranker":
        """Return this ranker without its newest version."""
        changes = {"versions": self.versions[1:], "learns_from": now, "rollbacks": self.rollbacks + 1}
        return self.model_copy(update=changes)


class _NamedRanker(NamedTuple):
    ranker: Ranker
    name: str


class Rankers:
    """Holds every scope's and user's ranker. A thread follows their topic, so that no search waits for the broker."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._reader = engine.reader([RANKERS])
        self._by_owner: dict[tuple[str, str], _NamedRanker] = {}
        """The key is the scope and the user, who is empty for the scope's own ranker."""
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self.refresh()
        self._thread = threading.Thread(target=self._follow, name="factmill-rankers", daemon=True)
        self._thread.start()

    def get(self, scope: str, user: str | None) -> Ranker:
        """Return the user's own ranker, or the scope's if no user is given. It is empty if there is none yet."""
        named = self._by_owner.get((scope, user or ""))
        return named.ranker if named else Ranker()

    def in_force(self, scope: str, user: str | None) -> tuple[Mapping[str, float], str]:
        """Return the user's weights or else the scope's, and a name for them. Both are empty if there is no model."""
        for owner in (user or "", ""):
            named = self._by_owner.get((scope, owner))
            if named and named.ranker.versions:
                return named.ranker.weights, named.name
        return {}, ""

    def users(self, scope: str) -> int:
        """Count the scope's users who have a model of their own."""
        count = 0
        for (owner_scope, user), named in self._by_owner.copy().items():
            if owner_scope == scope and user and named.ranker.versions:
                count += 1
        return count

    def publish(self, scope: str, user: str | None, ranker: Ranker) -> None:
        """Send a ranker to every node. This node has it by the time that the call returns."""
        delivery = Delivery()
        delivery.add(RANKERS, (f"{scope}/{user or ''}".encode(), ranker.model_dump_json().encode()))
        self._engine.send(delivery)
        self.refresh()

    def refresh(self) -> None:
        """Read the topic to its end."""
        with self._lock:
            for run in read_to_end_or_restart(self._reader, self._by_owner.clear):
                self._apply(run)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        self._reader.close()

    def _follow(self) -> None:
        while not self._stop.wait(_POLL_SECONDS):
            try:
                self._poll()
            except FactmillError as error:
                log.debug("the learned models stay as they are for now: %s", error)

    def _poll(self) -> None:
        with self._lock:
            try:
                for run in self._reader.poll(0):
                    self._apply(run)
            except PositionsLost:
                self._by_owner.clear()

    def _apply(self, run: PartitionRecords) -> None:
        for record in run.records:
            scope, _, user = (record.key or b"").decode(errors="replace").partition("/")
            try:
                ranker = Ranker.model_validate_json(record.value or b"{}")
            except ValidationError:
                ranker = None
            if ranker is None or ranker.format > FORMAT:
                log.warning("A learned model of the scope %s is in a format that this version cannot read.", scope)
                continue
            self._by_owner[scope, user] = _NamedRanker(ranker, _name_of(ranker))


def _name_of(ranker: Ranker) -> str:
    # The rollbacks are in it so that a result computed across a change is never taken for the older model's.
    identity = repr((sorted(ranker.weights.items()), ranker.rollbacks))
    return hashlib.sha256(identity.encode()).hexdigest()[:16]
