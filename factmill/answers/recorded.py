"""Evidence that notes all that is read from it, so that the cache and watches know what an answer depends on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from factmill.answers.evidence.from_index import LINKS_READ, passages_of
from factmill.answers.evidence.protocol import Evidence, EvidenceResult, FilterValues, SourcePassage
from factmill.answers.research.scoring import EntryThreshold
from factmill.cache.footprints import ChangedFact, Probe
from factmill.cache.recording import FootprintRecorder
from factmill.models.answers import Question
from factmill.models.records import Relationship
from factmill.models.rules import Rules
from factmill.retrieval import hits
from factmill.retrieval.filters import Filters as IndexFilters
from factmill.retrieval.index.scope import ScopeIndex
from factmill.text.terms import terms_of


class RecordedEvidence:
    def __init__(self, evidence: Evidence, trace: FootprintRecorder, question: Question) -> None:
        self._evidence, self._trace = evidence, trace
        self._given = question.filters

    def search(self, query: str, filters: FilterValues, limit: int, profile: str | None = None) -> EvidenceResult:
        self._parse(filters)
        with self._trace.recording() as probes:
            found = self._evidence.search(query, filters, limit, profile)
        self._trace.footprint.is_unbounded |= not probes
        self._used(found.passages)

        def on_stakes(stakes: object) -> None:
            for probe in filter(None, probes):
                probe.stakes = msgspec.msgpack.encode(stakes)

        return replace(found, on_stakes=on_stakes)

    def listing(self, filters: FilterValues, words: str = "") -> EvidenceResult:
        found = self._evidence.listing(filters, words)
        self._trace.listed(self._parse(filters), terms_of(words, as_query=True), found.total)
        return found

    def named(self, name: str) -> Sequence[SourcePassage]:
        self._trace.named([name], IndexFilters())
        return self._used(self._evidence.named(name))

    def comments(self, ref: str, limit: int) -> Sequence[SourcePassage]:
        self._trace.listed(IndexFilters.parse({"parent": ref}))
        return self._used(self._evidence.comments(ref, limit))

    def links(self, ref: str) -> Sequence[Relationship]:
        links = self._evidence.links(ref)
        self._trace.linked([ref], {*LINKS_READ, "references"})
        self._trace.used(link.id for link in links)
        return links

    def values(self, name: str, named_in: str | None = None) -> Sequence[str]:
        values = self._evidence.values(name, named_in)
        self._trace.enumerated(name, named_in, values)
        return values

    def rarity(self, words: Sequence[str]) -> Sequence[float]:
        """Drift in these weights alone does not make an answer stale."""
        return self._evidence.rarity(words)

    def _used(self, passages: Sequence[SourcePassage]) -> Sequence[SourcePassage]:
        self._trace.used(name for passage in passages for name in (passage.fact_id, passage.ref, passage.parent))
        return passages

    def _parse(self, filters: FilterValues) -> IndexFilters:
        parsed = IndexFilters.parse(filters)
        if (since := parsed.since) and filters["since"] != self._given.get("since"):
            self._trace.follows_clock |= since != since.replace(hour=0, minute=0, second=0, microsecond=0)
        return parsed


def would_use(index: ScopeIndex, probe: Probe, rivals: Mapping[int, ChangedFact], rules: Rules) -> bool:
    """Whether an answer might use any of these facts, had its search found them."""
    stakes, idf = msgspec.msgpack.decode(probe.stakes or b"", type=EntryThreshold), index.keywords.idf(probe.terms)
    model, (vector, _) = next(iter(probe.vectors.items()), ("", (b"", None)))
    dense = index.dense(model) if model else None
    for candidate in hits.load(index, {number: rival.ref for number, rival in rivals.items()}):
        head = candidate.head
        rows = dense.vectors(head.number) if dense else None
        hits.match(candidate, idf, [] if rows is None else (rows @ np.frombuffer(vector, "<f4")).tolist())
        standing = rivals[head.number].standing
        passages = passages_of(index, rules, head, candidate.shown, candidate.places, standing, candidate.cosines)
        if any(map(stakes.are_met_by, passages)):
            return True
    return False
