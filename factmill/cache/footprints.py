"""What a result depends on: the records that it used, and what a new one would need in order to enter it."""

import hashlib
import re
from collections.abc import Iterable

import msgspec

from factmill.retrieval.filters import Filters

_WORD = re.compile(r"[^\W\d_]+|\d+")


class Scale(msgspec.Struct, array_like=True):
    """One list of candidates: the score that gets a fact onto it, and those that fusion counts as 0 and 1."""

    floor: float
    low: float
    high: float

    def scaled(self, score: float) -> float:
        return max(0.0, (score - self.low) / (self.high - self.low)) if self.high > self.low else float(score > 0)


class Probe(msgspec.Struct, array_like=True):
    """A search, kept so that new facts can be matched against it."""

    filters: Filters
    terms: dict[str, float]
    idf: dict[str, float]
    fields: dict[str, float]
    keyword: Scale
    vectors: dict[str, tuple[bytes, Scale]]
    awaited: list[str]
    """The models that had no vector in the scope yet, so that the query was not embedded."""
    dense_weight: float
    bar: float
    """The fused similarity to beat. Zero if any candidate might enter the result."""


class Footprint(msgspec.Struct, array_like=True):
    scope: str
    names: set[str] = set()
    """The fact ids, refs and link ids of the records that were used."""
    links: dict[str, set[str]] = {}
    """By link type, the refs whose links were read."""
    among: set[str] = set()
    """Refs whose links with each other were read, of any type."""
    keys: list[tuple[list[str], Filters]] = []
    """Ids that were looked up, found or not."""
    probes: list[Probe] = []
    listings: list[tuple[Filters, int]] = []
    """Filters whose every match counts, and how many supporters met them."""
    vocabularies: list[tuple[str, list[str] | None, bytes]] = []
    """A field, the words that make one of its values matter (None: all do), and a digest of those values."""
    is_unbounded: bool = False
    """It read in ways that are not recorded, so any change in the scope may affect it."""

    def tags(self) -> list[str]:
        """What a store files the entry under, so as to erase it when one of them is withdrawn or flushed."""
        return [tag("", ""), tag(self.scope, ""), *(tag(self.scope, name) for name in self.names)]


def tag(scope: str, name: str) -> str:
    return f"{scope}/{name}"


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def digest_of(values: Iterable[str], words: list[str] | None) -> bytes:
    if words is not None:
        wanted = set(words)
        values = [value for value in values if not wanted.isdisjoint(words_of(value))]
    return hashlib.sha256(msgspec.json.encode(list(values))).digest()[:16]
