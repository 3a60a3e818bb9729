"""The index as evidence."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from factmill.answers.evidence.protocol import EvidenceResult, FilterValues, SourcePassage, ThreadSearch
from factmill.answers.evidence.provenance import described
from factmill.answers.evidence.thread_search import search_threads
from factmill.models.records import Relationship
from factmill.models.rules import Rules
from factmill.retrieval import filters as index_filters
from factmill.retrieval import searcher
from factmill.retrieval.artifact_sets import ArtifactOrder, ArtifactSet, SetCounts
from factmill.retrieval.index.queries import FactHead
from factmill.retrieval.index.readings import StoredReading
from factmill.retrieval.index.scope import ScopeIndex
from factmill.text.passages import Passage, joined

Find = Callable[[str, FilterValues, int, str | None, bool], searcher.SearchRun]
"""Takes the query, the filters, the limit, the profile, and whether to embed candidates that have no vectors."""
Cosines = Callable[[str, Sequence[str]], Sequence[float] | None]

_PASSAGES_PER_FACT = 6
_REACH_IN_RECORD = 3
_REACH_IN_DOCUMENT = 1
LINKS_READ = ("causal_dependency", "conflicting_facts", "near_duplicate")


class IndexEvidence:
    """The facts that one scope's index holds."""

    def __init__(self, index: ScopeIndex, find: Find, cosines: Cosines, rules: Rules) -> None:
        self._index = index
        self._find = find
        self._cosines = cosines
        self._rules = rules

    def search(self, query: str, filters: FilterValues, limit: int, profile: str | None = None) -> EvidenceResult:
        found = self._find(query, filters, limit, profile, True)
        best = max((candidate.score for candidate in found.candidates), default=1) or 1
        passages: list[SourcePassage] = []
        for hit in found.candidates:
            score = hit.score / best
            passages += passages_of(
                self._index, self._rules, hit.fact, hit.shown, hit.matching_passages, score, hit.cosines
            )
        return EvidenceResult(passages, degraded=found.degraded)

    def threads(self, query: str, filters: FilterValues, profile: str | None = None) -> ThreadSearch:
        def find(more_filters: FilterValues, limit: int) -> searcher.SearchRun:
            # The threads are ranked afterwards, by their titles' cosines among much else, so the order here is moot.
            return self._find(query, {**more_filters, **filters}, limit, profile, False)

        return search_threads(self._index, find)

    def cosines(self, query: str, texts: Sequence[str]) -> Sequence[float] | None:
        return self._cosines(query, texts)

    def respelt(self, word: str) -> str | None:
        return self._index.respelt(word)

    def has_numbered(self, name: str, number: str) -> bool:
        return self._index.has_numbered(name, number)

    def count(self, artifacts: ArtifactSet, group_by: Sequence[str] = ()) -> SetCounts:
        return self._index.sets.count(artifacts, group_by)

    def select(self, artifacts: ArtifactSet, order: ArtifactOrder, limit: int) -> Sequence[SourcePassage]:
        refs = self._index.sets.refs(artifacts, order, limit)
        numbers = self._index.numbers(refs)
        return self._load([(numbers[ref], ref) for ref in refs if ref in numbers])

    def readings(self, metric: str, filters: FilterValues, limit: int) -> Sequence[StoredReading]:
        return self._index.readings.newest(metric, index_filters.Filters.parse(filters), limit)

    def named(self, name: str) -> Sequence[SourcePassage]:
        return self._load(self._index.named([name], index_filters.Filters()).items())

    def comments(self, ref: str, limit: int) -> Sequence[SourcePassage]:
        matches, _ = self._index.matching(index_filters.Filters.parse({"parent": ref}), limit)
        return self._load({number: record["ref"] for number, record in matches}.items())

    def links(self, ref: str) -> Sequence[Relationship]:
        """References are looked up apart, so that a great many of them cannot crowd out the rest."""
        return self._index.links(ref, types=LINKS_READ) + self._index.links(ref, types=["references"])

    def values(self, name: str, named_in: str | None = None) -> Sequence[str]:
        return self._index.field_values(name).named_in(named_in)

    def rarity(self, words: Sequence[str]) -> Sequence[float]:
        return self._index.rarity(words)

    def _load(self, artifacts: Collection[tuple[int, str]]) -> list[SourcePassage]:
        """Each artifact is its fact's number and its ref."""
        heads = self._index.heads([number for number, _ in artifacts])
        records = self._index.records([ref for _, ref in artifacts])
        passages: list[SourcePassage] = []
        for number, ref in artifacts:
            if number in heads and ref in records:
                passages += passages_of(self._index, self._rules, heads[number], records[ref], [0])
        return passages


class _Stretch(NamedTuple):
    """One of the index's passages, joined to its neighbours."""

    text: str
    section: str | None
    page: int | None
    numbers: list[int]
    """The numbers of the passages that it covers."""


def passages_of(
    index: ScopeIndex,
    rules: Rules,
    head: FactHead,
    shown: dict[str, Any],
    numbers: Sequence[int],
    score: float = 1,
    cosines: Sequence[float] = (),
) -> Iterator[SourcePassage]:
    """Yield what an answer reads of one fact.

    `shown` is the supporter to cite, `numbers` are those of the fact's passages, best first, and `cosines` has each
    passage's cosine to the query.
    """
    fact = index.fact(head.record["id"])
    if not fact:
        return
    metadata = shown["metadata"]
    is_record = shown["artifact_type"] == "commit" or "status" in metadata
    has_title = (fact.body or is_record) and not shown["parent"]
    title = head.title if has_title else ""
    is_whole = is_record or bool(shown["parent"])
    # A fact has its leader's confidence under the rules in force, which may be newer than this process's settings.
    confidence = fact.confidence if shown["source"] == fact.source else rules.confidence_of(shown["source"])
    for stretch in _stretches(index, head, numbers, is_whole):
        yield SourcePassage(
            text=_without_title(stretch.text, title),
            originals=(fact.content, fact.body),
            title=title,
            about=head.parent_title or "",
            fact_id=fact.id,
            page=stretch.page or _if_instance(metadata.get("page"), int, str),
            section=stretch.section or _if_instance(metadata.get("section"), str),
            confidence=confidence,
            supporters=fact.supporter_count,
            score=score,
            similarity=_similarity(stretch, cosines, is_whole),
            **described(shown),
        )


def _if_instance(value: Any, *types: type) -> Any:
    return value if isinstance(value, types) else None


def _without_title(text: str, title: str) -> str:
    first_line, _, rest = text.partition("\n")
    if title and first_line.lstrip("# ") == title:
        return rest.strip("\n")
    return text


def _similarity(stretch: _Stretch, cosines: Sequence[float], is_whole: bool) -> float | None:
    """A stretch of a document has the cosine of its own best passage. Anything else has its fact's best."""
    if not cosines:
        return None
    own = [cosines[number] for number in stretch.numbers if number < len(cosines)]
    if is_whole or not own:
        return min(1.0, max(cosines))
    return min(1.0, max(own))


def _stretches(index: ScopeIndex, head: FactHead, numbers: Sequence[int], is_whole: bool) -> Iterator[_Stretch]:
    """Yield the best passages, each with its neighbours, so that no sentence or code block starts in the middle.

    An issue or a comment is read whole, while a document keeps its sections and pages apart.
    """
    if is_whole and numbers:
        passages = _passages_near(index, head, numbers[0], _REACH_IN_RECORD)
        if numbers[0] in passages:
            yield _Stretch(joined(list(passages.values())), None, passages[numbers[0]].page, list(passages))
        return
    taken = set[int]()
    for number in numbers[:_PASSAGES_PER_FACT]:
        near = _passages_near(index, head, number, _REACH_IN_DOCUMENT)
        if number in taken or number not in near:
            continue
        section, page = near[number].section, near[number].page
        passages = {
            other: passage
            for other, passage in near.items()
            if other not in taken and (passage.section, passage.page) == (section, page)
        }
        taken.update(passages)
        yield _Stretch(joined(list(passages.values())), section, page, list(passages))


def _passages_near(index: ScopeIndex, head: FactHead, number: int, reach: int) -> dict[int, Passage]:
    keys = [(head.number, near) for near in range(number - reach, number + reach + 1)]
    return {near: passage for (_, near), passage in sorted(index.passages(keys).items())}
