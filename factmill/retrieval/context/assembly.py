"""Fills a token budget with the best passages, in an order that reads well."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Self, TypeVar

from factmill.models.records import Relationship, Supporter
from factmill.models.search import Chunk, Context
from factmill.retrieval.hits import parent_of, section_and_page
from factmill.retrieval.request import Candidate, overlap
from factmill.retrieval.searcher import SearchRun
from factmill.text.passages import Passage, last_break
from factmill.text.sentences import sentence_starts
from factmill.text.terms import terms_of
from factmill.text.tokens import count_tokens

_MIN_PIECE_TOKENS = 16
_LATER_PASSAGE = 0.8
"""What each further passage of a fact is worth, beside the one before it."""


@dataclass(frozen=True)
class Budget:
    """How much a context may hold, and how its tokens are counted."""

    max_tokens: int
    per_artifact: int
    """The most pieces of one artifact. An issue and its comments count as one artifact."""
    count: Callable[[str], int] = count_tokens


@dataclass(eq=False)
class Piece:
    """One of the index's passages, on offer for a context."""

    candidate: Candidate
    position: int
    """Orders the pieces of one fact. It is the number of the passage."""
    score: float
    passage: Passage
    text: str = ""
    """As much of the passage as was taken."""

    @property
    def thread(self) -> str:
        return str(self.candidate.shown["parent"] or self.candidate.ref)

    @property
    def terms(self) -> frozenset[str]:
        return self.candidate.passage_terms[self.position]

    def text_beside(self, taken: Sequence[Self]) -> str:
        """Return its text without what it shares with the pieces that were taken from the same fact."""
        text = self.passage.text
        for other in taken:
            if other.position == self.position - 1 and other.passage.text.endswith(other.text):
                text = text[self.passage.overlap :]
        for other in taken:
            if other.position == self.position + 1 and other.passage.text.startswith(other.text):
                shared = other.text[: other.passage.overlap].rstrip()
                text = text.removesuffix(shared).rstrip()
        return text

    def may_be_shortened(self, tokens_left: int, budget: Budget, is_first: bool) -> bool:
        """Return whether a part of it is worth taking, now that the whole does not fit."""
        return tokens_left >= _min_piece_tokens(budget.max_tokens)


_PieceT = TypeVar("_PieceT", bound=Piece)


def assemble(found: SearchRun, budget: Budget) -> Context:
    """Build a context from the index's own passages, by relevance alone."""
    with found.timings.of("assemble"):
        pieces = fill(_offered(found, budget.per_artifact), budget, frozenset(found.query.weights))
    return package(found, pieces, budget)


def package(found: SearchRun, chosen: Iterable[Piece], budget: Budget) -> Context:
    """Put the chosen pieces, which come best first, in reading order, and add the links among them."""
    with found.timings.of("assemble"):
        pieces = list(chosen)
        refs = {ref for piece in pieces for ref in (*piece.candidate.refs, piece.thread)}
        links = found.index.links_between(list(refs))
        linked = {frozenset((link.from_, link.to)) for link in links}
        pieces = _in_reading_order(pieces, linked)
        chunks = [_chunk(piece, budget) for piece in pieces]
        coherence = _coherence(pieces, linked)
    return Context(
        chunks=chunks,
        relationships=sorted(links, key=_link_order),
        coherence=coherence,
        total_tokens=sum(chunk.tokens for chunk in chunks),
        max_tokens=budget.max_tokens,
        degraded=found.degraded,
    )


def _offered(found: SearchRun, per_artifact: int) -> list[Piece]:
    wanted = [
        (candidate, number, candidate.score * _LATER_PASSAGE**rank)
        for candidate in found.candidates
        for rank, number in enumerate(candidate.matching_passages[:per_artifact])
    ]
    passages = found.index.passages([(candidate.fact.number, number) for candidate, number, _ in wanted])
    pieces = [
        Piece(candidate, number, score, passages[candidate.fact.number, number])
        for candidate, number, score in wanted
        if (candidate.fact.number, number) in passages
    ]
    return sorted(pieces, key=lambda piece: -piece.score)


def filled_at(context: Context) -> tuple[float, int] | None:
    """Return the score of the chunk after which nothing more was cut to fit, and the tokens that were then left."""
    left = context.max_tokens
    for chunk in sorted(context.chunks, key=lambda chunk: -chunk.score):
        left -= chunk.tokens
        if left < _min_piece_tokens(context.max_tokens):
            return chunk.score, left
    return None


def _min_piece_tokens(max_tokens: int) -> int:
    return min(_MIN_PIECE_TOKENS, max_tokens // 4)


def _link_order(link: Relationship) -> tuple[str, str, str]:
    return link.type, link.from_, link.to


def fill(offered: Sequence[_PieceT], budget: Budget, query_terms: frozenset[str]) -> list[_PieceT]:
    """Take the pieces in order while they fit the budget, and set the `text` of each. No text is taken twice."""
    taken: list[_PieceT] = []
    by_fact: dict[int, list[_PieceT]] = {}
    per_thread = Counter[str]()
    texts = set[str]()
    tokens_left = budget.max_tokens
    for piece in offered:
        if per_thread[piece.thread] >= budget.per_artifact or piece.passage.text in texts:
            continue
        of_same_fact = by_fact.setdefault(piece.candidate.fact.number, [])
        text = piece.text_beside(of_same_fact)
        tokens = budget.count(text)
        if tokens > tokens_left and piece.may_be_shortened(tokens_left, budget, is_first=not taken):
            text = best_part(text, tokens_left, query_terms, budget.count)
            tokens = budget.count(text)
        if text and tokens <= tokens_left:
            piece.text = text
            tokens_left -= tokens
            taken.append(piece)
            of_same_fact.append(piece)
            per_thread[piece.thread] += 1
            texts.add(piece.passage.text)
    return taken


def best_part(text: str, room: int, query_terms: frozenset[str], count: Callable[[str], int]) -> str:
    """Return as much of a text as fits the room, from the sentence or the line that has the most of the query."""
    line_starts = (gap.end() for gap in re.finditer(r"\n+", text))
    starts = sorted({*sentence_starts(text), *line_starts})
    spans = pairwise([*starts, len(text)])
    start, _ = max(spans, key=lambda span: len(query_terms.intersection(terms_of(text[span[0] : span[1]]))))
    text = text[start:]
    length = bisect_right(range(1, len(text) + 1), room, key=lambda end: count(text[:end]))
    if length < len(text):
        length = last_break(text, length // 2, length)
    return text[:length].rstrip()


def _in_reading_order(pieces: Sequence[Piece], linked: set[frozenset[str]]) -> list[Piece]:
    """The best thread comes first, as it was written. Each next one is the thread that is closest to the last."""
    threads: dict[str, list[Piece]] = {}
    for piece in pieces:
        threads.setdefault(piece.thread, []).append(piece)
    waiting = [sorted(thread, key=_as_written) for thread in threads.values()]
    ordered: list[Piece] = waiting.pop(0) if waiting else []
    while waiting:
        appeals = [
            _closeness(ordered[-1], thread[0], linked) + max(piece.score for piece in thread) for thread in waiting
        ]
        ordered += waiting.pop(appeals.index(max(appeals)))
    return ordered


def _as_written(piece: Piece) -> tuple[bool, object, str, int]:
    return bool(piece.candidate.shown["parent"]), piece.candidate.time, piece.candidate.ref, piece.position


def _coherence(pieces: Sequence[Piece], linked: set[frozenset[str]]) -> float:
    if not pieces:
        return 0.0
    if len(pieces) == 1:
        return 1.0
    steps = [_closeness(first, second, linked) for first, second in pairwise(pieces)]
    return round(sum(steps) / len(steps), 4)


def _closeness(first: Piece, second: Piece, linked: set[frozenset[str]]) -> float:
    if first.thread == second.thread:
        return 1.0
    pairs = product((*first.candidate.refs, first.thread), (*second.candidate.refs, second.thread))
    if any(frozenset(pair) in linked for pair in pairs):
        return 1.0
    return overlap(first.terms, second.terms)


def _chunk(piece: Piece, budget: Budget) -> Chunk:
    candidate = piece.candidate
    section, page = section_and_page(candidate, piece.passage)
    return Chunk(
        fact_id=candidate.fact.record["id"],
        text=piece.text,
        tokens=budget.count(piece.text),
        score=round(piece.score, 6),
        section=section,
        page=page,
        provenance=Supporter.model_validate(candidate.shown),
        timestamp=candidate.time,
        parent=parent_of(candidate),
    )
