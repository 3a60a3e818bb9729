"""The caller's own contexts as evidence."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import combinations
from typing import Any

from factmill.answers.evidence.protocol import EvidenceResult, FilterValues, SourcePassage
from factmill.models.answers import Dropped, GivenContext
from factmill.models.fields import EPOCH, parse_time, storable
from factmill.models.records import Evidence as LinkEvidence
from factmill.models.records import Relationship
from factmill.models.rules import Rules
from factmill.text.bm25 import bm25
from factmill.text.markup import plain_text
from factmill.text.sentences import Unit
from factmill.text.words import stem, terms, words

# Among a few contexts, that a word is missing says little. This evens out the weights as more contexts would.
_UNSEEN_CONTEXTS = 20


class CallerEvidence:
    def __init__(self, contexts: Sequence[GivenContext], rules: Rules) -> None:
        self.dropped: list[Dropped] = []
        self._passages: list[SourcePassage] = []
        seen: dict[str, int] = {}
        for place, context in enumerate(contexts):
            passage = _passage(context, place, rules)
            folded = " ".join(passage.text.casefold().split())
            if failure := _failure(context):
                self.dropped.append(Dropped(reason="failed", detail=storable(failure)[:200], context=place))
            elif not any(unit.kind != "title" for unit in passage.units):
                self.dropped.append(Dropped(reason="empty", detail="it has no text", context=place))
            elif seen.setdefault(folded, place) != place:
                self.dropped.append(Dropped(reason="duplicate", detail=f"as context {seen[folded]}", context=place))
            else:
                self._passages.append(passage)
        self._conflicts = list(_conflicts(self._passages))

    def search(self, query: str, filters: FilterValues, limit: int, profile: str | None = None) -> EvidenceResult:
        scores = bm25(terms(query), [terms(f"{passage.title} {passage.text}") for passage in self._passages])
        ranked = sorted(zip(scores, self._passages, strict=True), key=lambda pair: -pair[0])[:limit]
        return EvidenceResult([passage.scored(score if any(scores) else 1) for score, passage in ranked])

    def listing(self, filters: FilterValues, words: str = "") -> EvidenceResult:
        return EvidenceResult(total=0)

    def named(self, name: str) -> Sequence[SourcePassage]:
        return [passage for passage in self._passages if name == passage.ref]

    def comments(self, ref: str, limit: int) -> Sequence[SourcePassage]:
        return ()

    def links(self, ref: str) -> Sequence[Relationship]:
        return [link for link in self._conflicts if ref in (link.from_, link.to)]

    def values(self, name: str, named_in: str | None = None) -> Sequence[str]:
        return ()

    def rarity(self, words: Sequence[str]) -> Sequence[float]:
        having = (sum(stem(word) in passage.terms for passage in self._passages) for word in words)
        return [math.log(1 + (len(self._passages) + _UNSEEN_CONTEXTS) / (count + 1)) for count in having]


def _failure(context: GivenContext) -> str | None:
    metadata = context.metadata
    if reason := context.error or metadata.get("error"):
        return str(reason)
    return "it is marked as failed" if metadata.get("success") is False or metadata.get("failed") is True else None


def _passage(context: GivenContext, place: int, rules: Rules) -> SourcePassage:
    metadata, text = context.metadata, storable(context.text or "")

    def field(*names: str) -> str | None:
        given = (metadata.get(name) for name in names)
        return next((storable(str(value)) for value in given if isinstance(value, str | int) and value != ""), None)

    source, artifact_id, page = (
        field("source") or f"context {place + 1}",
        field("artifact_id", "id"),
        metadata.get("page"),
    )
    confidence = metadata.get("confidence")
    is_rated = isinstance(confidence, int | float) and 0 <= confidence <= 1
    return SourcePassage(
        text=plain_text(text),
        originals=(text,),
        source=source,
        about=field("title") or "",
        ref=field("ref") or (f"{source}:{artifact_id}" if artifact_id else f"context:{place}"),
        artifact_id=artifact_id,
        type=field("type") or "text",
        url=field("url"),
        page=page if isinstance(page, int) else field("page"),
        section=field("section"),
        created=_time(metadata.get("updated") or metadata.get("timestamp")),
        metadata={name: storable(value) if isinstance(value, str) else value for name, value in metadata.items()},
        confidence=float(confidence or 0) if is_rated else rules.confidence_of(source.lower()),
    )


def _time(value: Any) -> datetime | None:
    with suppress(ValueError):
        return parse_time(value)
    return None


def _conflicts(passages: Sequence[SourcePassage]) -> Iterator[Relationship]:
    """Two sources with one sentence, but for one number or a negation. Stored facts get theirs from the link stage."""
    alike: dict[tuple[str, ...], dict[SourcePassage, Unit]] = {}
    for passage in passages:
        for unit in passage.units:
            frame = tuple(word.stem for word in words(unit.text) if word.is_content and not word.is_exact)
            if len(frame) > 1 and unit.kind == "sentence":
                alike.setdefault(frame, {}).setdefault(passage, unit)
    for said in alike.values():
        ordered = sorted(said, key=lambda passage: (passage.confidence, passage.created or EPOCH), reverse=True)
        for first, second in combinations(ordered[:4], 2):
            if first.source != second.source and (label := _difference(said[first], said[second])):
                ends = {"from": first.ref, "to": second.ref}
                why = LinkEvidence(fact_ids=[], rule=label, words=said[first].text)
                link = {"id": str(ends), "scope": "", "type": "conflicting_facts", "label": label, "confidence": 0.8}
                yield Relationship.model_validate(link | ends | {"evidence": why})


def _difference(first: Unit, second: Unit) -> str | None:
    ours, theirs = ([word for word in words(unit.text) if word.is_exact] for unit in (first, second))
    if len(ours) != len(theirs):
        return None
    differing = [one for one, other in zip(ours, theirs, strict=True) if one.stem != other.stem]
    is_denied = len({any(word.is_negation for word in words(unit.text)) for unit in (first, second)}) > 1
    if is_denied:
        return None if differing else "negation"
    return "value" if len(differing) == 1 and differing[0].stem[0].isdigit() else None
