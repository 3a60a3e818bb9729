"""A cross-encoder that reads the query with each of the best passages."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from factmill.errors import Unavailable
from factmill.retrieval.embedding.lazy_model import LazyModel
from factmill.retrieval.embedding.onnx import OnnxModel
from factmill.retrieval.fusion import spread
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.request import Candidate
from factmill.settings.learning import Reranker

log = logging.getLogger(__name__)

_MAX_TOKENS = 320
_MAX_LOGITS = 2
_BACKOFF_SECONDS = 60
_DOWNLOAD_NOTICE = "the reranker %s from Hugging Face, once."


class CrossEncoder:
    """Reorders the best candidates of a search. It loads on first use, and raises Unavailable while it fails."""

    def __init__(self, settings: Reranker, threads: int) -> None:
        self._settings = settings
        self._name = settings.model or ""
        load = partial(OnnxModel, self._name, threads, _MAX_TOKENS, _DOWNLOAD_NOTICE)
        self._model: LazyModel[OnnxModel] = LazyModel(load, self._log_failure, _BACKOFF_SECONDS, _BACKOFF_SECONDS)

    def reordering(
        self, query: str, index: ScopeIndex
    ) -> Callable[[Sequence[Candidate], Sequence[float]], list[float]]:
        """Return a function for one search, which takes candidates with their scores and gives their new scores.

        The best candidates trade scores among themselves, so thresholds keep their meaning.
        """
        # A search may rank several times, and the model reads each passage only once.
        logits_by_passage: dict[tuple[int, int], float] = {}

        def reorder(candidates: Sequence[Candidate], scores: Sequence[float]) -> list[float]:
            ranked = sorted(range(len(scores)), key=lambda n: -scores[n])
            best = {n: candidates[n] for n in ranked[: self._settings.depth]}
            logits = self._read(query, index, best, logits_by_passage)
            return _trade_scores(scores, logits, self._settings.weight)

        return reorder

    def _read(
        self, query: str, index: ScopeIndex, best: dict[int, Candidate], known: dict[tuple[int, int], float]
    ) -> dict[int, float]:
        """Score each candidate's best passage, and add it to `known`. A candidate that the query names is left out."""
        passages = index.passages([candidate.best_passage_key for candidate in best.values()])
        logits = {}
        for n, candidate in best.items():
            key = candidate.best_passage_key
            if key not in passages or candidate.scores["named"]:
                continue
            if key not in known:
                # The first passage begins with the title already.
                title = candidate.fact.title if candidate.matching_passages[0] else ""
                known[key] = self._model.run(partial(_logit, query, f"{title}\n{passages[key].text}"))
            candidate.scores["reranker"] = known[key]
            logits[n] = known[key]
        return logits

    def _log_failure(self, error: Unavailable) -> str:
        log.warning("Searching without the reranker %s: %s", self._name, error)
        return str(error)


def _logit(query: str, passage: str, model: OnnxModel) -> float:
    logits = model.run(query, passage)
    if logits.size > _MAX_LOGITS:
        raise Unavailable("it is not a cross-encoder")
    return float(logits.flat[-1])


def _trade_scores(scores: Sequence[float], logits: dict[int, float], weight: float) -> list[float]:
    """Hand out the scores of the candidates that have a logit again, in the order of a blend of score and logit.

    `logits` is by index into `scores`, highest score first.
    """
    own = spread({n: scores[n] for n in logits})
    by_model = spread(logits)
    blended = {n: (1 - weight) * own[n] + weight * by_model[n] for n in logits}
    new_order = sorted(logits, key=lambda n: -blended[n])
    traded = list(scores)
    for new_holder, old_holder in zip(new_order, logits, strict=True):
        traded[new_holder] = scores[old_holder]
    return traded
