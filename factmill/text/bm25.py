"""BM25 scores for a few texts in memory."""

from collections.abc import Sequence

from rank_bm25 import BM25Plus


def bm25(query: Sequence[str], documents: Sequence[Sequence[str]]) -> list[float]:
    """Score each document, scaled so that the best has 1.

    The variant is BM25Plus, because plain BM25's weights go negative in a tiny corpus.
    """
    if not query or not any(documents):
        return [0.0] * len(documents)
    scores = BM25Plus(documents, k1=1.2, b=0.4, delta=0).get_scores(query)
    return [float(score) for score in scores / (scores.max() or 1)]
