"""embed: each fact's vectors, computed once.

State, under a fact's key:
    d<key>  a digest of the text, and the models that have done it. With several models it holds their vectors
            too, because a record carries them all and one model may have to catch up alone.
    o<key>  the text, while a model that failed still owes its vectors
"""

import base64
import hashlib
from collections.abc import Sequence
from typing import Protocol

import msgspec

from factmill.errors import Unavailable
from factmill.processors.step import Record, Step
from factmill.processors.topics import VECTORS
from factmill.text.passages import Cutting

_FLOAT_BYTES = 4
_encode = msgspec.json.Encoder().encode


class Embedder(Protocol):
    """A model that turns texts into vectors. `cutting` says how a fact is cut into the texts that it reads."""

    @property
    def name(self) -> str: ...

    @property
    def cutting(self) -> Cutting: ...

    def embed(self, texts: Sequence[str]) -> bytes:
        """Return a unit vector for each text, as little-endian float32. Raises Unavailable."""


class _FactText(msgspec.Struct):
    content: str
    body: str


class _Done(msgspec.Struct, array_like=True):
    digest: bytes
    models: dict[str, bytes]


_read_text = msgspec.json.Decoder(_FactText).decode
_read_done = msgspec.msgpack.Decoder(_Done).decode


class Embed:
    """The processor of the embed stage. It raises Unavailable only if no model has vectors for a fact."""

    batch_size = 32

    def __init__(self, embedders: Sequence[Embedder]) -> None:
        self._embedders = embedders
        self._cutting = embedders[0].cutting if embedders else Cutting()
        self.edition = ",".join([*(embedder.name for embedder in embedders), *map(str, self._cutting)])

    def __call__(self, records: Sequence[Record], step: Step) -> None:
        failed: dict[str, Unavailable] = {}
        latest = {record.key or b"": record.value for record in records}
        for key, value in latest.items():
            if value is None:
                self._withdraw(key, step)
            else:
                self._embed(key, self._texts(_read_text(value)), failed, step)
        if len(self._embedders) > 1 and not failed:
            for key, pending in step.state.scan(b"o", self.batch_size):
                self._embed(key, msgspec.json.decode(pending), failed, step)

    def _texts(self, fact: _FactText) -> list[str]:
        document = self._cutting.cut(fact.content, fact.body)
        return [document.standalone(number) for number in range(min(len(document.passages), self._cutting.embedded))]

    def _withdraw(self, key: bytes, step: Step) -> None:
        if step.state.get(b"d" + key):
            step.state.delete(b"d" + key)
            step.emit(VECTORS, key, None)
        self._clear_pending(key, step)

    def _embed(self, key: bytes, texts: list[str], failed: dict[str, Unavailable], step: Step) -> None:
        # A new leader may spell the same fact in other case or spacing.
        digest = hashlib.md5(_encode([text.lower().split() for text in texts]), usedforsecurity=False).digest()
        done = _models_done(step.state.get(b"d" + key), digest)
        names = [embedder.name for embedder in self._embedders]
        if done.keys() == set(names):
            return
        vectors = {name: done[name] for name in names if done.get(name)}
        self._add_missing(vectors, texts, failed)
        if not vectors:
            raise next(iter(failed.values()))
        if len(vectors) < len(names):
            step.state.put(b"o" + key, _encode(texts))
        else:
            self._clear_pending(key, step)
        if vectors != done:
            kept = vectors if len(names) > 1 else dict.fromkeys(vectors, b"")
            step.state.put(b"d" + key, msgspec.msgpack.encode(_Done(digest, kept)))
            step.emit(VECTORS, key, vectors_record(key, vectors, len(texts)))
            step.counts["embedded"] += 1

    def _add_missing(self, vectors: dict[str, bytes], texts: list[str], failed: dict[str, Unavailable]) -> None:
        """Run each model that has no vectors yet. One that fails is not tried again in this batch."""
        for embedder in self._embedders:
            if embedder.name in vectors or embedder.name in failed:
                continue
            try:
                vectors[embedder.name] = embedder.embed(texts)
            except Unavailable as error:
                failed[embedder.name] = error

    def _clear_pending(self, key: bytes, step: Step) -> None:
        if step.state.get(b"o" + key):
            step.state.delete(b"o" + key)


def _models_done(row: bytes | None, digest: bytes) -> dict[str, bytes]:
    """Return the models that have embedded this very text, with their vectors if those are kept."""
    if not row:
        return {}
    done = _read_done(row)
    return done.models if done.digest == digest else {}


def vectors_record(key: bytes, vectors: dict[str, bytes], passages: int) -> bytes:
    """Return the JSON of a fact's record on the vectors topic."""
    scope, _, fact_id = key.decode().partition("/")
    embeddings = [
        {"model": model, "dimensions": len(data) // _FLOAT_BYTES // passages, "data": base64.b64encode(data).decode()}
        for model, data in sorted(vectors.items())
    ]
    return _encode({"scope": scope, "fact_id": fact_id, "embeddings": embeddings})
