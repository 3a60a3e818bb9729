"""Vectors for all of Titanium, for benchmarks of speed.

Embedding everything would take an hour, so some facts get real vectors, and the others get a noisy blend of two real
ones. The real ones are kept under .tools/search for the next run.
"""

import pickle
import random

import numpy as np

from factmill.application.mill import services_of
from factmill.processors.embed import texts_to_embed, vectors_record
from factmill.retrieval.embedding.encoders import unit
from factmill.text.markup import markup_of
from ops.local_kafka import TOOLS

KEPT = TOOLS / "search"
REAL = 4000


def vector_records(mill):
    """Yield a record of `vectors` for each fact."""
    [model] = services_of(mill).models
    facts = list(mill.facts())
    real = _real_vectors(facts, model)
    pool = np.frombuffer(b"".join(real.values()), "<f4").reshape(-1, 384)
    draw = np.random.default_rng(0)
    for fact in facts:
        count = len(_texts_of(fact, model))
        first, second = pool[draw.integers(len(pool), size=(2, count))]
        blend = unit(0.7 * first + 0.3 * second + draw.normal(0, 0.02, first.shape).astype("<f4"))
        key = f"default/{fact.id}".encode()
        yield key, vectors_record(key, {model.name: real.get(fact.id) or blend.tobytes()}, count)


def _texts_of(fact, model):
    markup = markup_of(fact.source, fact.provenance.artifact_type, fact.metadata)
    return texts_to_embed(model.cutting.cut(fact.content, fact.body, markup), model.cutting.embedded)


def _real_vectors(facts, model):
    kept = KEPT / f"real-{REAL}.pickle"
    if not kept.exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        sample = {fact.id: _texts_of(fact, model) for fact in random.Random(0).sample(facts, REAL)}
        vectors = iter(model.embed_now([text for texts in sample.values() for text in texts]))
        kept.write_bytes(pickle.dumps({name: b"".join(next(vectors) for _ in texts) for name, texts in sample.items()}))
    return pickle.loads(kept.read_bytes())
