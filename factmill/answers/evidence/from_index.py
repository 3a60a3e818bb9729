"""The index as evidence."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any

from factmill.answers.evidence.protocol import EvidenceResult, FilterValues, SourcePassage
from factmill.models.records import Relationship
from factmill.models.rules import Rules
from factmill.retrieval import filters as index_filters
from factmill.retrieval import searcher
from factmill.retrieval.index.queries import FactHead
from factmill.retrieval.index.scope import ScopeIndex
from factmill.text.terms import terms_of

Find = Callable[[str, FilterValues, int, str | None], searcher.SearchRun]
"""Takes the query, the filters, the limit and the profile."""

_MOST_LISTED = 50_000
_PASSAGES_PER_FACT = 3
LINKS_READ = ("causal_dependency", "conflicting_facts", "near_duplicate")
# In a small scope, that a word is missing says little. Weights are evened out as if it had this many more facts.
_UNSEEN_FACTS = 20


class IndexEvidence:
    def __init__(self, index: ScopeIndex, find: Find, rules: Rules) -> None:
        self._index, self._find, self._rules = index, find, rules

    def search(self, query: str, filters: FilterValues, limit: int, profile: str | None = None) -> EvidenceResult:
        found = self._find(query, filters, limit, profile)
        best = max((candidate.score for candidate in found.candidates), default=1) or 1
        passages = [
            passage
            for c in found.candidates
            for passage in passages_of(self._index, self._rules, c.head, c.shown, c.places, c.score / best, c.cosines)
        ]
        return EvidenceResult(passages, degraded=found.degraded)

    def listing(self, filters: FilterValues, words: str = "") -> EvidenceResult:
        among = self._index.keywords.having(terms) if (terms := terms_of(words, as_query=True)) else None
        matches, total = self._index.matching(index_filters.Filters.parse(filters), _MOST_LISTED, among)
        return EvidenceResult([SourcePassage("", (), **_described(record)) for _, record in matches], total)

    def named(self, name: str) -> Sequence[SourcePassage]:
        return self._load(self._index.named([name], index_filters.Filters()))

    def comments(self, ref: str, limit: int) -> Sequence[SourcePassage]:
        matches, _ = self._index.matching(index_filters.Filters.parse({"parent": ref}), limit)
        return self._load({number: record["ref"] for number, record in matches})

    def links(self, ref: str) -> Sequence[Relationship]:
        """Two look-ups, so that a great many references cannot crowd out the rest."""
        return self._index.links(ref, types=LINKS_READ) + self._index.links(ref, types=["references"])

    def values(self, name: str, named_in: str | None = None) -> Sequence[str]:
        return self._index.vocabulary(name).named_in(named_in)

    def rarity(self, words: Sequence[str]) -> Sequence[float]:
        """From BM25's weights, which are log((facts + 1) / (facts with the term + 0.5))."""
        idf = self._index.keywords.idf
        facts = math.exp(idf([""])[""]) / 2
        having = (facts / math.exp(max(idf(terms_of(word)[:1]).values(), default=0)) for word in words)
        return [math.log(1 + (facts + _UNSEEN_FACTS) / (count + 0.5)) for count in having]

    def _load(self, refs: dict[int, str]) -> list[SourcePassage]:
        heads, records = self._index.heads(refs), self._index.records(refs.values())
        known = [(heads[number], records[ref]) for number, ref in refs.items() if number in heads and ref in records]
        return [
            passage for head, record in known for passage in passages_of(self._index, self._rules, head, record, [0])
        ]


def passages_of(
    index: ScopeIndex,
    rules: Rules,
    head: FactHead,
    shown: dict[str, Any],
    places: Sequence[int],
    score: float = 1,
    cosines: Sequence[float] = (),
) -> Iterator[SourcePassage]:
    if not (fact := index.fact(head.record["id"])):
        return
    described = _described(shown)
    is_record = shown["artifact_type"] == "commit" or "status" in shown["metadata"]
    title = head.title if (fact.body or is_record) and not shown["parent"] else ""
    page, section = (shown["metadata"].get(name) for name in ("page", "section"))
    is_whole = is_record or bool(shown["parent"])
    for text, own_section, own_page, covered in _stretches(index, head, places, is_whole):
        own_cosines = [] if is_whole else [cosines[place] for place in covered if place < len(cosines)]
        first, _, rest = text.partition("\n")
        yield SourcePassage(
            text=rest.strip("\n") if title and first.lstrip("# ") == title else text,
            originals=(fact.content, fact.body),
            title=title,
            about=head.parent_title or "",
            fact_id=fact.id,
            page=own_page or (page if isinstance(page, int | str) else None),
            section=own_section or (section if isinstance(section, str) else None),
            confidence=rules.confidence_of(shown["source"]),
            supporters=fact.supporter_count,
            score=score,
            similarity=min(1.0, max(own_cosines or cosines)) if cosines else None,
            **described,
        )


def _stretches(
    index: ScopeIndex, head: FactHead, places: Sequence[int], is_whole: bool
) -> Iterator[tuple[str, str | None, int | None, list[int]]]:
    """Each of the index's passages with its neighbours, so that no sentence or code block starts in the middle.

    An issue or a comment is read whole, while a document keeps its sections and pages apart.
    """
    reach, taken = 3 if is_whole else 1, set[int]()
    for place in places[: 1 if is_whole else _PASSAGES_PER_FACT]:
        near = [n for n in range(place - reach, place + reach + 1) if n not in taken]
        cuts = {n: cut for (_, n), cut in sorted(index.passages([(head.number, n) for n in near]).items())}
        if own := cuts.get(place):
            cuts = {n: cut for n, cut in cuts.items() if is_whole or cut[1:3] == own[1:3]}
            taken |= cuts.keys()
            first, *rest = cuts.values()
            text = first.text
            for cut in rest:
                shared = cut.text[: cut.overlap].rstrip()
                text += cut.text[len(shared) :] if shared and text.endswith(shared) else f"\n{cut.text}"
            starts_in_code = min(cuts) > 0 and text.partition("```")[2].startswith("\n\n")
            yield "```\n" * starts_in_code + text, None if is_whole else own.section, own.page, list(cuts)


def _described(record: dict[str, Any]) -> dict[str, Any]:
    return {
        **{name: record[name] for name in ("source", "ref", "artifact_id", "parent", "metadata")},
        "url": record.get("url"),
        "type": record["artifact_type"],
        "created": datetime.fromisoformat(record["timestamp"]),
        "updated": datetime.fromisoformat(record["updated"]) if record["updated"] else None,
    }
