"""Loads a model on first use, and keeps callers from queueing on one that fails."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from factmill.errors import Unavailable

_Model = TypeVar("_Model")
_Result = TypeVar("_Result")

_MAX_RETRY_AFTER_SECONDS = 3600


class LazyModel(Generic[_Model]):
    """A model that is loaded on first use. After a failure, it refuses every call at once for a while.

    That back-off starts at `first_backoff` seconds, and doubles with each failure in a row up to `max_backoff`.
    It is longer if the model's service asks for that.
    `report` is called once for each failure, and returns the message that callers get until the next attempt.
    """

    def __init__(
        self, load: Callable[[], _Model], report: Callable[[Unavailable], str], first_backoff: float, max_backoff: float
    ) -> None:
        self._load = load
        self._report = report
        self._first_backoff = first_backoff
        self._max_backoff = max_backoff
        self._load_lock = threading.Lock()
        self._model: _Model | None = None
        self._failure = ""
        self._backoff = 0.0
        self._retry_at = 0.0

    def run(self, use: Callable[[_Model], _Result]) -> _Result:
        """Call `use` with the loaded model. Raises Unavailable if loading or `use` does, or did a moment ago."""
        if time.monotonic() < self._retry_at:
            raise Unavailable(self._failure)
        try:
            result = use(self._loaded())
        except Unavailable as error:
            self._failure = self._report(error)
            self._backoff = min(self._max_backoff, max(self._first_backoff, self._backoff * 2))
            self._retry_at = time.monotonic() + max(
                self._backoff, min(error.retry_after or 0, _MAX_RETRY_AFTER_SECONDS)
            )
            raise Unavailable(self._failure) from error
        self._backoff = 0.0
        return result

    def _loaded(self) -> _Model:
        with self._load_lock:
            if self._model is None:
                self._model = self._load()
            return self._model
