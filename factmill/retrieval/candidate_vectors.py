"""Embeds a query's best keyword candidates that have no vectors yet, so that nobody waits for the embed stage.

Each gets one vector, of the passage that matches the query best, so the cost does not grow with a text's length.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from factmill.retrieval.embedding.embedders import EmbeddingModel
from factmill.retrieval.embedding.encoders import Matrix
from factmill.retrieval.index.kept_vectors import KeptVectors
from factmill.retrieval.index.scope import ScopeIndex
from factmill.text.machine_output import is_machine_output
from factmill.text.passages import standalone


def embed_candidates(
    index: ScopeIndex, model: EmbeddingModel, facts: Collection[int], idf: Mapping[str, float], dimensions: int
) -> dict[int, Matrix]:
    """Return a vector for each of these facts that still exists. Raises Unavailable if the model fails."""
    texts = _texts_to_embed(index, facts, idf)
    kept = KeptVectors(index.folder, index.scope, f"{model.name} {dimensions}")
    vectors = kept.get(texts.values())
    missing = [text for text in dict.fromkeys(texts.values()) if text not in vectors]
    if missing:
        computed = _embed(model, missing)
        kept.put(computed, are_current=lambda: index.heads(texts).keys() == texts.keys())
        vectors |= computed
    return {fact: np.frombuffer(vectors[text], "<f4") for fact, text in texts.items() if vectors[text]}


def _embed(model: EmbeddingModel, texts: Sequence[str]) -> dict[str, bytes]:
    """Return each text's vector. One that an API refuses gets no bytes, so that it is not sent at every search."""
    try:
        return dict(zip(texts, model.embed_now(texts), strict=True))
    except ValueError:
        if len(texts) == 1:
            return {texts[0]: b""}
    half = len(texts) // 2
    return _embed(model, texts[:half]) | _embed(model, texts[half:])


def _texts_to_embed(index: ScopeIndex, facts: Collection[int], idf: Mapping[str, float]) -> dict[int, str]:
    """Return each fact's text. As in the embed stage, the first passage stands in for a log or a dump."""
    heads = index.heads(facts)
    best = {fact: _best_passage(terms, idf) for fact, terms in index.terms(facts).items() if fact in heads}
    passages = index.passages([*best.items(), *((fact, 0) for fact in best)])
    texts = {}
    for fact, place in best.items():
        if (fact, place) not in passages:
            continue
        if place and is_machine_output(passages[fact, place].text):
            place = 0
        texts[fact] = standalone(heads[fact].title, passages[fact, place], is_first=place == 0)
    return texts


def _best_passage(passage_terms: Sequence[str], idf: Mapping[str, float]) -> int:
    """Return the index of the first of the passages that have the most of a query, by the weights of its terms."""
    weights = []
    for terms in passage_terms:
        present = set(terms.split())
        weights.append(sum(weight for term, weight in idf.items() if term in present))
    return weights.index(max(weights))
