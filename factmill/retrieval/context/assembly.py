"""Filling a token budget with the best passages, in an order that reads well."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from factmill.models.records import Relationship, Supporter
from factmill.models.search import Chunk, Context
from factmill.retrieval.hits import parent_of, place_of
from factmill.retrieval.request import Candidate, overlap
from factmill.retrieval.searcher import SearchRun
from factmill.text.passages import Passage, last_break
from factmill.text.terms import terms_of

_TOKEN = re.compile(r"[A-Z][a-z]{1,3}|[a-z]{1,4}|[A-Z]{1,2}|[0-9]{1,2}|\S|\n|[ \t]{2,4}")
_SENTENCE = re.compile(r"(?<=[.!?。！？])\s+|\n+")
_SMALLEST_PIECE = 16
_LATER_PASSAGE = 0.8
"""What each further passage of a fact is worth, beside the one before it."""


def estimate_tokens(text: str) -> int:
    """Needs no model's vocabulary, and errs high for the common ones."""
    return len(_TOKEN.findall(text)) + (len(text.encode()) - len(text)) // 2


@dataclass(frozen=True)
class Budget:
    max_tokens: int
    per_artifact: int
    """An issue and its comments count as one artifact."""
    count: Callable[[str], int] = estimate_tokens


@dataclass(eq=False)
class Piece:
    candidate: Candidate
    place: int
    score: float
    passage: Passage
    text: str = ""

    @property
    def thread(self) -> str:
        return str(self.candidate.shown["parent"] or self.candidate.ref)

    @property
    def terms(self) -> frozenset[str]:
        return self.candidate.passage_terms[self.place]


def assemble(found: SearchRun, budget: Budget) -> Context:
    with found.timings.of("assemble"):
        pieces = _fill(_offered(found, budget.per_artifact), budget, frozenset(found.query.weights))
    return package(found, pieces, budget)


def package(found: SearchRun, chosen: Iterable[Piece], budget: Budget) -> Context:
    """`chosen` comes best first."""
    with found.timings.of("assemble"):
        pieces = list(chosen)
        links = found.index.links_between([*{ref for piece in pieces for ref in (*piece.candidate.refs, piece.thread)}])
        linked = {frozenset((link.from_, link.to)) for link in links}
        pieces = _in_reading_order(pieces, linked)
        chunks = [_chunk(piece, budget) for piece in pieces]
        steps = [_closeness(first, second, linked) for first, second in pairwise(pieces)]
    return Context(
        chunks=chunks,
        relationships=sorted(links, key=_link_order),
        coherence=round(sum(steps) / len(steps), 4) if steps else float(bool(chunks)),
        total_tokens=sum(chunk.tokens for chunk in chunks),
        max_tokens=budget.max_tokens,
        degraded=found.degraded,
    )


def filled_at(context: Context) -> tuple[float, int] | None:
    """The score of the chunk after which nothing more was cut to fit, and the tokens that were then left."""
    left = context.max_tokens
    for chunk in sorted(context.chunks, key=lambda chunk: -chunk.score):
        if (left := left - chunk.tokens) < _smallest(context.max_tokens):
            return chunk.score, left
    return None


def _smallest(max_tokens: int) -> int:
    return min(_SMALLEST_PIECE, max_tokens // 4)


def _link_order(link: Relationship) -> tuple[str, str, str]:
    return link.type, link.from_, link.to


def _offered(found: SearchRun, per_artifact: int) -> list[Piece]:
    places = [
        (candidate, place, candidate.score * _LATER_PASSAGE**rank)
        for candidate in found.candidates
        for rank, place in enumerate(candidate.places[:per_artifact])
    ]
    passages = found.index.passages([(candidate.head.number, place) for candidate, place, _ in places])
    pieces = [
        Piece(candidate, place, score, passage)
        for candidate, place, score in places
        if (passage := passages.get((candidate.head.number, place)))
    ]
    return sorted(pieces, key=lambda piece: -piece.score)


def _fill(offered: Sequence[Piece], budget: Budget, asked: frozenset[str]) -> list[Piece]:
    taken: dict[tuple[int, int], Piece] = {}
    threads, texts, left = Counter[str](), set[str](), budget.max_tokens
    smallest = _smallest(budget.max_tokens)
    for piece in offered:
        number, text = piece.candidate.head.number, piece.passage.text
        if threads[piece.thread] >= budget.per_artifact or text in texts:
            continue
        if (before := taken.get((number, piece.place - 1))) and before.passage.text.endswith(before.text):
            text = text[piece.passage.overlap :]
        if (after := taken.get((number, piece.place + 1))) and after.passage.text.startswith(after.text):
            text = text.removesuffix(after.text[: after.passage.overlap].rstrip()).rstrip()
        if budget.count(text) > left:
            text = best_part(text, left, asked, budget.count) if left >= smallest else ""
        if text and (tokens := budget.count(text)) <= left:
            piece.text, left = text, left - tokens
            taken[number, piece.place] = piece
            threads[piece.thread] += 1
            texts.add(piece.passage.text)
    return list(taken.values())


def best_part(text: str, room: int, asked: frozenset[str], count: Callable[[str], int]) -> str:
    """As much as fits, from the sentence that has the most of the query."""
    starts = [0, *(gap.end() for gap in _SENTENCE.finditer(text))]
    start, _ = max(pairwise([*starts, len(text)]), key=lambda span: len(asked & {*terms_of(text[span[0] : span[1]])}))
    text = text[start:]
    fits = bisect_right(range(1, len(text) + 1), room, key=lambda length: count(text[:length]))
    return text[: last_break(text, fits // 2, fits) if fits < len(text) else fits].rstrip()


def _in_reading_order(pieces: Sequence[Piece], linked: set[frozenset[str]]) -> list[Piece]:
    """The best thread first, in the order of its writing; then each time the thread that is closest to the last."""
    threads: dict[str, list[Piece]] = {}
    for piece in pieces:
        threads.setdefault(piece.thread, []).append(piece)
    waiting = [sorted(thread, key=_as_written) for thread in threads.values()]
    ordered: list[Piece] = waiting.pop(0) if waiting else []
    while waiting:
        pulls = [
            _closeness(ordered[-1], thread[0], linked) + max(piece.score for piece in thread) for thread in waiting
        ]
        ordered += waiting.pop(pulls.index(max(pulls)))
    return ordered


def _as_written(piece: Piece) -> tuple[bool, object, str, int]:
    return bool(piece.candidate.shown["parent"]), piece.candidate.time, piece.candidate.ref, piece.place


def _closeness(first: Piece, second: Piece, linked: set[frozenset[str]]) -> float:
    ends = [(*piece.candidate.refs, piece.thread) for piece in (first, second)]
    if first.thread == second.thread or any(frozenset((one, other)) in linked for one in ends[0] for other in ends[1]):
        return 1.0
    return overlap(first.terms, second.terms)


def _chunk(piece: Piece, budget: Budget) -> Chunk:
    candidate = piece.candidate
    section, page = place_of(candidate, piece.passage)
    return Chunk(
        fact_id=candidate.head.record["id"],
        text=piece.text,
        tokens=budget.count(piece.text),
        score=round(piece.score, 6),
        section=section,
        page=page,
        provenance=Supporter.model_validate(candidate.shown),
        timestamp=candidate.time,
        parent=parent_of(candidate),
    )
