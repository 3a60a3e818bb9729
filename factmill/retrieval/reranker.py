"""A cross-encoder that reads the query with each of the best passages."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from factmill.errors import Unavailable
from factmill.retrieval.encoders import model_files
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.request import Candidate
from factmill.settings.agents import Reranker

log = logging.getLogger(__name__)

_MAX_TOKENS = 320
_REST_SECONDS = 60


class CrossEncoder:
    """Loads on first use. After a failure it refuses at once for a while."""

    def __init__(self, settings: Reranker, threads: int) -> None:
        self._settings, self._threads = settings, threads
        self._loading = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None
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
            own, theirs = _scaled([scores[n] for n in best]), _scaled([read[places[n]] for n in best])
            blended = {n: (1 - weight) * a + weight * b for n, a, b in zip(best, own, theirs, strict=True)}
            for n, holder in zip(sorted(best, key=lambda n: -blended[n]), best, strict=True):
                result[n] = scores[holder]
            return result

        return reorder

    def _score(self, query: str, passage: str) -> float:
        if time.monotonic() < self._rests_until:
            raise Unavailable("the reranker failed a moment ago")
        try:
            with self._loading:
                tokenizer, session = self._loaded = self._loaded or self._load()
            pair = tokenizer.encode(query, passage)
            given = {"input_ids": pair.ids, "attention_mask": pair.attention_mask, "token_type_ids": pair.type_ids}
            inputs = {one.name: np.array([given[one.name]], dtype=np.int64) for one in session.get_inputs()}
            if (logits := session.run(None, inputs)[0]).size > 2:
                raise ValueError("it is not a cross-encoder")
            return float(logits.flat[-1])
        except Exception as error:  # These libraries raise bare Exception, among much else.
            self._rests_until = time.monotonic() + _REST_SECONDS
            cause = str(error).strip().partition("\n")[0]
            log.warning("Searching without the reranker %s: %s", self._settings.model, cause)
            raise Unavailable(cause) from error

    def _load(self) -> tuple[Any, Any]:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = self._threads, 1, 3
        vocabulary, weights = model_files(self._settings.model or "", "the reranker %s from Hugging Face, once.")
        tokenizer = Tokenizer.from_file(vocabulary)
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MAX_TOKENS)
        return tokenizer, onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])


def _scaled(values: Sequence[float]) -> list[float]:
    low, high = min(values, default=0.0), max(values, default=0.0)
    return [(value - low) / (high - low or 1) for value in values]
