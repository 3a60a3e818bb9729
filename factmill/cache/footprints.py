"""What a result depends on: the records that it used, and what a new one would need in order to enter it."""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from factmill.retrieval.artifact_sets import ArtifactSet
from factmill.retrieval.filters import Filters

EVERYTHING = "/"
"""Every entry has this tag, so that a flush of all scopes finds it."""


class Scale(msgspec.Struct, array_like=True):
    """One list of candidates: the score that gets a fact onto it, and those that fusion counts as 0 and 1."""

    floor: float
    low: float
    high: float

    def scaled(self, score: float) -> float:
        if self.high > self.low:
            return max(0.0, (score - self.low) / (self.high - self.low))
        return 1.0 if score > 0 else 0.0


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
    lead: float
    """The best result's score, as a similarity. Zero if scores do not follow similarity."""
    slack: float
    """What being fresh and trusted can add to a similarity."""
    followed_from: float
    """The similarity from which a fact's links would be followed."""
    filled_at: float = 0
    room: int = 0
    """Under the similarity `filled_at`, only a passage of at most this many tokens would be used."""
    stakes: bytes | None = None
    """An answer uses only some of the results. This is its encoded EntryThreshold: what another one would need."""
    embedded_from: float = math.inf
    """A fact with no vectors would have been embedded for the search if it had had this BM25 score."""
    has_embedded: bool = False
    """Some were. A fact that pushes one of them further down the keyword list may take its vector away."""

    @property
    def is_for_an_answer(self) -> bool:
        return self.stakes is not None

    def max_share_of_best(self, similarity: float) -> float:
        """Return the most that a fact could score, as a share of the best result's score."""
        return min(1.0, (similarity + self.slack) / self.lead) if self.lead else 1.0


class ChangedFact(NamedTuple):
    """A new or changed fact that might enter a search's results."""

    ref: str | None
    """The supporter that meets the filters, if there are any."""
    max_share_of_best: float


class Footprint(msgspec.Struct, array_like=True):
    """All that one result read. It is stored with cached results and with watches, so its fields keep their order."""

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
    listings: list[tuple[Filters, list[str], int]] = []
    """Filters whose every match counts, the terms that a match had to have, and how many supporters did."""
    vocabularies: list[tuple[str, str | None, bytes]] = []
    """A field, the text that its values were looked for in (None: all matter), and a digest of those found."""
    is_unbounded: bool = False
    """It read in ways that are not recorded, so any change in the scope may affect it."""
    is_costly: bool = False
    """A long check is worth its time: an LLM wrote it, or it is a watch, and watches share one reading."""
    rarities: list[tuple[list[str], list[float]]] = []
    """The words of each question that was weighed, and how rare each was."""
    max_drift: float = math.inf
    """The share by which those may move. The nearer an answer was to a refusal, or the reverse, the smaller it is."""
    spellings: dict[str, str | None] = {}
    """The words whose spelling was checked, each with what it was taken for if it is misspelt."""
    sets: list[tuple[ArtifactSet, int]] = []
    """The sets of artifacts that were counted, grouped or ordered, each with its size."""
    metrics: set[str] = set()
    """The names of the metrics whose readings were read."""

    def tags(self) -> list[str]:
        """List what a tier files the entry under, so as to erase it when one of them is withdrawn or flushed."""
        return [EVERYTHING, tag(self.scope, ""), *(tag(self.scope, name) for name in self.names)]


def tag(scope: str, name: str) -> str:
    """Return the tag of a record, or of a whole scope if the name is empty."""
    return f"{scope}/{name}"


def digest_of(values: Sequence[str]) -> bytes:
    return hashlib.sha256(msgspec.json.encode(values)).digest()[:16]
