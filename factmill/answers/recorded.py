"""Evidence that notes all that is read from it, so that the cache and watches know what an answer depends on."""

from collections.abc import Sequence
from typing import Any

from factmill.answers.evidence import Evidence, Filters, Found, Passage
from factmill.cache.footprints import words_of
from factmill.cache.tracing import Trace
from factmill.models.answers import Question, ReportRequest
from factmill.models.records import Relationship
from factmill.retrieval.filters import Filters as IndexFilters

_LINKS = ("causal_dependency", "conflicting_facts", "near_duplicate", "references")
_MATCHED_BY_NAME = {"author", "assignee", "components", "project", "labels", "fix_versions"}
"""A value of one of these matters only to a question that has a word of it. New ones come all the time."""


class RecordedEvidence:
    def __init__(self, evidence: Evidence, trace: Trace, question: Question) -> None:
        self._evidence, self._trace = evidence, trace
        self._given = question.filters
        has_own_questions = isinstance(question, ReportRequest) and question.workflow
        self._words = None if has_own_questions else words_of(question.query)

    def __getattr__(self, name: str) -> Any:
        """A way of reading that is not known here could depend on anything."""
        found = getattr(self._evidence, name)
        self._trace.footprint.is_unbounded = True
        return found

    def search(self, query: str, filters: Filters, *more: Any, **options: Any) -> Found:
        self._parse(filters)
        searches = self._trace.searches
        with self._trace.recording():
            found = self._evidence.search(query, filters, *more, **options)
        if self._trace.searches == searches:
            self._trace.footprint.is_unbounded = True
        self._used(found.passages)
        return found

    def listing(self, filters: Filters, words: str = "") -> Found:
        found = self._evidence.listing(filters, words)
        self._trace.listed(self._parse(filters), None if words else found.total)
        return found

    def named(self, name: str) -> Sequence[Passage]:
        self._trace.named([name], IndexFilters())
        return self._used(self._evidence.named(name))

    def comments(self, ref: str, limit: int) -> Sequence[Passage]:
        self._trace.listed(IndexFilters.parse({"parent": ref}))
        return self._used(self._evidence.comments(ref, limit))

    def links(self, ref: str) -> Sequence[Relationship]:
        links = self._evidence.links(ref)
        self._trace.linked([ref], {*_LINKS, *(link.type for link in links)})
        self._trace.used(link.id for link in links)
        return links

    def values(self, name: str) -> Sequence[str]:
        values = self._evidence.values(name)
        self._trace.enumerated(name, values, self._words if name in _MATCHED_BY_NAME else None)
        return values

    def rarity(self, words: Sequence[str]) -> Sequence[float]:
        """Drift in these weights alone does not make an answer stale."""
        return self._evidence.rarity(words)

    def _used(self, passages: Sequence[Passage]) -> Sequence[Passage]:
        self._trace.used(name for passage in passages for name in (passage.fact_id, passage.ref, passage.parent))
        return passages

    def _parse(self, filters: Filters) -> IndexFilters:
        parsed = IndexFilters.parse(filters)
        if (since := parsed.since) and filters["since"] != self._given.get("since"):
            self._trace.follows_clock |= since != since.replace(hour=0, minute=0, second=0, microsecond=0)
        return parsed
