"""A cross-encoder that reads the query with each of the best passages."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from factmill.errors import Unavailable
from factmill.retrieval.embedding.onnx import OnnxModel
from factmill.retrieval.fusion import spread
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.request import Candidate
from factmill.settings.learning import Reranker

log = logging.getLogger(__name__)

_MAX_TOKENS = 320
_REST_SECONDS = 60
_ANNOUNCED = "the reranker %s from Hugging Face, once."


class CrossEncoder:
    """Loads on first use. After a failure it refuses at once for a while."""

    def __init__(self, settings: Reranker, threads: int) -> None:
        self._settings, self._threads = settings, threads
        self._loading = threading.Lock()
        self._model: OnnxModel | None = None
        self._rests_until = 0.0

    def reordering(
        self, query: str, index: ScopeIndex
    ) -> Callable[[Sequence[Candidate], Sequence[float]], list[float]]:
        """For one search. The best candidates trade scores among themselves, so thresholds keep their meaning."""
        read: dict[tuple[int, int], float] = {}

        def reorder(candidates: Sequence[Candidate], scores: Sequence[float]) -> list[float]:
            ranked = sorted(range(len(scores)), key=lambda n: -scores[n])[: self._settings.depth]
            places = {n: (candidates[n].head.number, candidates[n].places[0]) for n in ranked}
            passages = index.passages(places.values())
            best = [n for n in ranked if places[n] in passages and not candidates[n].scores["named"]]
            for n in best:
                if places[n] not in read:
                    title = candidates[n].head.title if places[n][1] else ""
                    read[places[n]] = self._score(query, f"{title}\n{passages[places[n]].text}")
                candidates[n].scores["reranker"] = read[places[n]]
            weight, result = self._settings.weight, list(scores)
            own, theirs = spread({n: scores[n] for n in best}), spread({n: read[places[n]] for n in best})
            blended = {n: (1 - weight) * own[n] + weight * theirs[n] for n in best}
            for n, holder in zip(sorted(best, key=lambda n: -blended[n]), best, strict=True):
                result[n] = scores[holder]
            return result

        return reorder

    def _score(self, query: str, passage: str) -> float:
        if time.monotonic() < self._rests_until:
            raise Unavailable("the reranker failed a moment ago")
        name = self._settings.model or ""
        try:
            with self._loading:
                model = self._model = self._model or OnnxModel(name, self._threads, _MAX_TOKENS, _ANNOUNCED)
            if (logits := model.run(query, passage)).size > 2:
                raise Unavailable("it is not a cross-encoder")
        except Unavailable as error:
            self._rests_until = time.monotonic() + _REST_SECONDS
            log.warning("Searching without the reranker %s: %s", name, error)
            raise
        return float(logits.flat[-1])
