"""What a search is asked, and the candidates that pass between its steps."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from factmill.retrieval.filters import Filters
from factmill.retrieval.index.queries import FactHead
from factmill.settings.search import Ranking, Search

MAX_LIMIT = 1000


@dataclass(eq=False)
class Candidate:
    """One fact on its way to being a result. A caller's own scorer gets it, so its attributes are public."""

    fact: FactHead
    shown: dict[str, Any]
    """The provenance record of the supporter that is cited."""
    passage_terms: list[frozenset[str]]
    scores: dict[str, float]
    score: float = 0.0
    matching_passages: list[int] = field(default_factory=list)
    """The indexes of its passages that match, best first."""
    cosines: Sequence[float] = ()
    """The query's cosine with each of its passages that has a vector."""
    duplicates: list["Candidate"] = field(default_factory=list)
    """The near-duplicates that were folded into it."""
    via: dict[str, Any] | None = None
    """The link from a better hit that raised it."""

    @property
    def head(self) -> FactHead:
        """Another name for `fact`, which callers' scorers use."""
        return self.fact

    @property
    def places(self) -> list[int]:
        """Another name for `matching_passages`, which callers' scorers use."""
        return self.matching_passages

    @property
    def ref(self) -> str:
        """The cited supporter's ref."""
        return str(self.shown["ref"])

    @property
    def best_passage_key(self) -> tuple[int, int]:
        """The fact's number and the index of its best passage, by which the catalog finds that passage."""
        return self.fact.number, self.matching_passages[0]

    @cached_property
    def refs(self) -> list[str]:
        """The cited supporter's ref, and then those of the others that the fact lists."""
        return list(dict.fromkeys([self.ref, *(supporter["ref"] for supporter in self.fact.record["supporters"])]))

    @cached_property
    def terms(self) -> frozenset[str]:
        """The terms of all its passages."""
        first, *rest = self.passage_terms
        return first.union(*rest) if rest else first

    @cached_property
    def time(self) -> datetime:
        """When the cited supporter last changed."""
        return datetime.fromisoformat(self.shown["updated"] or self.shown["timestamp"])


Scorer = Callable[[Candidate, "SearchRequest"], float]
"""Gives a value from 0 to 1, which is weighed by the ranking's weight of the same name."""


@dataclass(frozen=True)
class SearchRequest:
    """Everything that one search is asked, with the settings that apply to it."""

    text: str
    scope: str
    limit: int
    search: Search
    ranking: Ranking
    filters: Filters = field(default_factory=Filters)
    cursor: str | None = None
    total: bool = False
    """Whether every match is to be counted and paged, in place of the best few."""
    facets: tuple[str, ...] = ()
    """The fields by whose values the matches are counted."""
    context: tuple[str, ...] = ()
    """What the caller is working on: open files, tickets, earlier queries."""
    scorers: Mapping[str, Scorer] = field(default_factory=dict)
    """The caller's own scorers, which are laid over the built-in ones."""
    rerank: Callable[[Sequence[Candidate]], Sequence[float]] | None = None
    """Gets the candidates with their `scores`, and gives the scores to use instead of the weighted sums."""
    profile: str | None = None
    user: str | None = None
    relevant: float | None = None
    """The share of the best similarity, or else of the query's terms, that a candidate needs. Unset: the preset's."""
    embeds_candidates: bool = True
    """Whether the best keyword candidates that have no vectors yet are embedded for this search."""
    now: datetime = field(default_factory=lambda: datetime.now(UTC))


class Timings(dict[str, float]):
    """The seconds that a search spent in each of its steps."""

    @contextmanager
    def of(self, step: str) -> Iterator[None]:
        """Add the time that the block takes to a step."""
        began = time.perf_counter()
        try:
            yield
        finally:
            self[step] = self.get(step, 0.0) + time.perf_counter() - began


def overlap(first: frozenset[str], second: frozenset[str]) -> float:
    """Return the cosine of two sets of terms."""
    if not first or not second:
        return 0.0
    return len(first & second) / math.sqrt(len(first) * len(second))
