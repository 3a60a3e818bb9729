"""embed: each fact's vectors, computed once.

State, under a fact's key:
    d<key>  a digest of the text, and the models that have done it. With several models it holds their vectors
            too, because a record carries them all and one model may have to catch up alone.
    o<key>  the text, while a model that failed still owes its vectors
"""

import base64
import hashlib
from collections.abc import Sequence
from typing import Any, Protocol

import msgspec

from factmill.errors import Unavailable
from factmill.processors.step import Record, Step
from factmill.processors.topics import VECTORS
from factmill.text.machine_output import is_machine_output
from factmill.text.markup import markup_of
from factmill.text.passages import EDITION, Cutting, Document, standalone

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


class _Leader(msgspec.Struct):
    artifact_type: str


class _FactText(msgspec.Struct):
    content: str
    body: str
    source: str
    provenance: _Leader
    metadata: dict[str, Any]


class _FactParent(msgspec.Struct):
    parent: str | None


class _Done(msgspec.Struct, array_like=True):
    digest: bytes
    models: dict[str, bytes]


class _FactVectors(msgspec.Struct):
    """A fact of the batch, and its vectors so far by model."""

    key: bytes
    texts: list[str]
    digest: bytes
    done: dict[str, bytes]
    """What the state said of it before the batch."""
    vectors: dict[str, bytes]


_read_text = msgspec.json.Decoder(_FactText).decode
_read_parent = msgspec.json.Decoder(_FactParent).decode
_read_done = msgspec.msgpack.Decoder(_Done).decode


class Embed:
    """The processor of the embed stage. It raises Unavailable only if no model has vectors for a fact."""

    batch_size = 32

    def __init__(self, embedders: Sequence[Embedder]) -> None:
        self._embedders = embedders
        self._names = {embedder.name for embedder in embedders}
        self._cutting = embedders[0].cutting if embedders else Cutting()
        self.edition = ",".join([*(embedder.name for embedder in embedders), *map(str, (*self._cutting, EDITION))])

    def __call__(self, records: Sequence[Record], step: Step) -> None:
        texts_by_key = {}
        latest = {record.key or b"": record.value for record in records}
        for key, value in latest.items():
            if value is None:
                self._withdraw(key, step)
            else:
                texts_by_key[key] = self._texts(_read_text(value))
        failures = self._embed(texts_by_key, step)
        if len(self._embedders) > 1 and not failures:
            pending = step.state.scan(b"o", self.batch_size)
            self._embed({key: msgspec.json.decode(texts) for key, texts in pending}, step)

    def _texts(self, fact: _FactText) -> list[str]:
        markup = markup_of(fact.source, fact.provenance.artifact_type, fact.metadata)
        document = self._cutting.cut(fact.content, fact.body, markup)
        return texts_to_embed(document, self._cutting.embedded)

    def _withdraw(self, key: bytes, step: Step) -> None:
        if step.state.get(b"d" + key):
            step.state.delete(b"d" + key)
            step.emit(VECTORS, key, None)
        self._clear_pending(key, step)

    def _embed(self, texts_by_key: dict[bytes, list[str]], step: Step) -> list[Unavailable]:
        """Run each model once, on all the facts that lack its vectors. Returns the failures."""
        facts = [self._with_stored_vectors(key, texts, step) for key, texts in texts_by_key.items()]
        due = [fact for fact in facts if fact.done.keys() != self._names]
        failures = []
        for embedder in self._embedders:
            try:
                _add_vectors(embedder, [fact for fact in due if embedder.name not in fact.vectors])
            except Unavailable as error:
                failures.append(error)
        for fact in due:
            if not fact.vectors:
                raise failures[0]
            self._publish(fact, step)
        return failures

    def _with_stored_vectors(self, key: bytes, texts: list[str], step: Step) -> _FactVectors:
        # A new leader may spell the same fact in other case or spacing.
        digest = hashlib.md5(_encode([text.lower().split() for text in texts]), usedforsecurity=False).digest()
        done = _models_done(step.state.get(b"d" + key), digest)
        vectors = {name: data for name, data in done.items() if data and name in self._names}
        return _FactVectors(key, texts, digest, done, vectors)

    def _publish(self, fact: _FactVectors, step: Step) -> None:
        if len(fact.vectors) < len(self._names):
            step.state.put(b"o" + fact.key, _encode(fact.texts))
        else:
            self._clear_pending(fact.key, step)
        if fact.vectors != fact.done:
            kept = fact.vectors if len(self._names) > 1 else dict.fromkeys(fact.vectors, b"")
            step.state.put(b"d" + fact.key, msgspec.msgpack.encode(_Done(fact.digest, kept)))
            step.emit(VECTORS, fact.key, vectors_record(fact.key, fact.vectors, len(fact.texts)))
            step.counts["embedded"] += 1

    def _clear_pending(self, key: bytes, step: Step) -> None:
        if step.state.get(b"o" + key):
            step.state.delete(b"o" + key)


def texts_to_embed(document: Document, limit: int) -> list[str]:
    """Return a text for each of a fact's first passages.

    Logs and dumps mean little to a model, and cost the most. The first passage stands in for them, so that the others
    keep their places among the vectors. Those at the end are left out.
    """
    first, *others = document.passages[:limit]
    texts = [first.text]
    for passage in others:
        is_skipped = is_machine_output(passage.text)
        texts.append(first.text if is_skipped else standalone(document.title, passage, is_first=False))
    while len(texts) > 1 and texts[-1] == first.text:
        texts.pop()
    return texts


def is_comment(record: Record) -> bool:
    """Tell whether a record of `facts` is that of a comment. A search gains more from the other facts' vectors."""
    try:
        return bool(record.value and _read_parent(record.value).parent)
    except msgspec.DecodeError:
        # The stage makes a dead letter of it.
        return False


def blank_row(key: bytes) -> tuple[bytes, bytes]:
    """Return the row of a fact that has vectors of some unknown text. It is embedded again, or they are withdrawn."""
    return b"d" + key, msgspec.msgpack.encode(_Done(b"", {}))


def _add_vectors(embedder: Embedder, facts: Sequence[_FactVectors]) -> None:
    texts = list(dict.fromkeys(text for fact in facts for text in fact.texts))
    if not texts:
        return
    data = embedder.embed(texts)
    size = len(data) // len(texts)
    vectors = {text: data[number * size : (number + 1) * size] for number, text in enumerate(texts)}
    for fact in facts:
        fact.vectors[embedder.name] = b"".join(vectors[text] for text in fact.texts)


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
