"""What search and context give back."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from factmill.models.fields import Frozen
from factmill.models.records import Fact, Provenance, Relationship, Supporter

Intent = Literal["search", "research", "chat"]
CacheTier = Literal["miss", "l1", "l2", "l3"]
REACH = "The next offset of each topic and partition. The result reflects every record before these."


class QueryAnalysis(Frozen):
    """How a query was read."""

    text: str
    terms: list[str] = Field(description="Folded and stemmed, without stop words.")
    keys: list[str] = Field(description="Words that may name an artifact, such as an issue key or a SHA.")
    language: str = Field(description="ISO 639-1.")
    complexity: Literal["simple", "moderate", "complex"]
    intent: Intent
    intent_confidence: float
    negated: bool
    since: datetime | None = Field(description="The start of the period that a time phrase names.")
    until: datetime | None


class AggregateGroup(Frozen):
    value: str = Field(description="As the data spells it. A period is such as 2026, 2026-Q1, 2026-03 or 2026-W10.")
    count: int


class Aggregate(Frozen):
    """How many artifacts match, and how many of them have each value."""

    total: int
    groups: list[AggregateGroup] = Field(
        description="The largest first, or periods in order of time. An artifact may be in several, or in none."
    )
    total_groups: int = Field(description="How many groups there are, with those that `limit` left out.")
    degraded: list[str] = Field(description="What was unavailable.")
    positions: dict[str, dict[int, int]] = Field(description=REACH)


class Facet(Frozen):
    """How many of a search's matches have each value of one field."""

    groups: list[AggregateGroup] = Field(description="The largest 1,000. A fact may be in several, or in none.")
    total_groups: int = Field(description="How many values there are in all.")


class Parent(Frozen):
    """What a comment belongs to."""

    ref: str
    key: str
    title: str | None = Field(description="Null until the parent has arrived.")


class Hit(Frozen):
    """One fact that matches. Its times and metadata are those of the supporter in `provenance`."""

    fact_id: str
    content: str = Field(description="The fact's content as plain text, cut if it is longer than a passage.")
    passage: str = Field(description="The part of the fact that matches best.")
    section: str | None
    page: int | None
    score: float
    scores: dict[str, float] = Field(description="Each scorer's value, and the signals behind `similarity`.")
    provenance: Supporter = Field(description="The supporter that was named or met the filters, or else the leader.")
    supporters: list[Supporter]
    supporter_count: int
    confidence: float
    timestamp: datetime
    updated: datetime | None
    metadata: dict[str, Any]
    parent: Parent | None
    duplicates: list[Supporter] = Field(description="Near-duplicates that were folded into this result.")
    via: Relationship | None = Field(description="The link from a better result that raised this one.")


class SearchResults(Frozen):
    results: list[Hit]
    query: QueryAnalysis
    total: int | None = Field(
        None, description="How many facts match in all: in a listing, or if `total` or `facets` is asked for."
    )
    cursor: str | None = Field(None, description="Send this with the same search for the next page. Null on the last.")
    matched: Literal["every_word", "any_word"] | None = Field(
        None,
        description="What `total` counts for a query with words: the facts with all, or if there are none, with any.",
    )
    facets: dict[str, Facet] = Field({}, description="For each field that was asked for, its values' counts.")
    query_id: str | None = Field(None, description="Send it with feedback on these results. Null for a listing.")
    cache: CacheTier = "miss"
    positions: dict[str, dict[int, int]] = Field({}, description=REACH)
    degraded: list[str] = Field([], description="What was unavailable: `vectors`, `embedder:NAME` or `index`.")


class Chunk(Frozen):
    """A piece of a context, with its source."""

    fact_id: str
    text: str
    tokens: int
    score: float
    section: str | None
    page: int | None
    provenance: Supporter
    timestamp: datetime
    parent: Parent | None


class Context(Frozen):
    chunks: list[Chunk] = Field(description="In reading order.")
    relationships: list[Relationship] = Field(description="The links between the chunks' artifacts.")
    coherence: float = Field(description="From 0 to 1: how closely each chunk follows from the one before.")
    total_tokens: int
    max_tokens: int
    profile: str = Field("default", description="The profile that was named, or chosen from the query.")
    query_id: str | None = Field(None, description="Send it with feedback on these chunks.")
    cache: CacheTier = "miss"
    positions: dict[str, dict[int, int]] = Field({}, description=REACH)
    degraded: list[str] = []


class FactView(Fact):
    """A fact with its supporters' own records, and its leader's links."""

    provenance_records: list[Provenance] = Field(description="The first 100, or those from `offset` on.")
    links: list[Relationship] = Field(description="The first 200 in each direction.")


class ArtifactView(Provenance):
    """An artifact's provenance with the fact that it supports, and its links."""

    fact: Fact
    links: list[Relationship] = Field(description="The first 200 in each direction.")
