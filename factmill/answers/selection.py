"""Which sentences of some passages answer a question, and how well."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from rank_bm25 import BM25Plus

from factmill.answers.evidence import Passage
from factmill.answers.labels import known_about
from factmill.answers.sentences import Unit
from factmill.answers.words import count_tokens, overlap, terms, words

_MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
_NUMBER = r"\d|\b(?i:one|two|three|four|five|six|seven|eight|nine|ten|twelve|dozen|hundred|thousand|million|half)"
# What a question asks for, and what a sentence that gives it looks like.
_EXPECTED = [
    (re.compile(asks, re.IGNORECASE), re.compile(gives))
    for asks, gives in (
        (r"\bwhen\b|\b(what|which) (year|date|day|month|century|decade)", rf"\b\d{{3,4}}s?\b|centur|day\b|{_MONTHS}"),
        (r"\bhow (many|much|long|old|large|big|far|often|fast|slow)|\bpercent|\bwhat (size|rate|version)", _NUMBER),
        (r"\bwhy\b|\bcause|\breason", r"(?i)because|due to|\bcause|\bsince\b|\breason|\bresult|\bso that|began when"),
        (r"\bwork.?around|\bhow (do|can|should|to)\b", r"(?i)work.?around|\b(use|set|add|call|try|run|instead)\b|`"),
        (r"\bwho(m|se)?\b|\bwhere\b", r"(?<=[a-z,] )[A-Z][a-z]|\bteam\b"),
    )
]
_MAX_UNITS = 150
_LONG_UNIT = 45
_SAME = 0.8


@dataclass(frozen=True)
class Need:
    """What a sentence has to have to be of use."""

    text: str
    weights: Mapping[str, float]
    """The question's terms, which add up to 1."""

    def covered(self, found: frozenset[str]) -> float:
        return sum(weight for term, weight in self.weights.items() if term in found)


@dataclass
class Candidate:
    passage: Passage
    place: int
    score: float
    relevance: float
    """An absolute measure, from 0 to 1. The score only orders."""
    has_terms: bool
    fits: bool
    """It looks like what is asked for, such as a date or a reason."""
    repeats: list["Candidate"] = field(default_factory=list)

    @property
    def unit(self) -> Unit:
        return self.passage.units[self.place]


def bm25(query: Sequence[str], documents: Sequence[Sequence[str]]) -> list[float]:
    """Scaled so that the best has 1. BM25Plus, because plain BM25's weights go negative in a tiny corpus."""
    if not query or not any(documents):
        return [0.0] * len(documents)
    scores = BM25Plus(documents, k1=1.2, b=0.4, delta=0).get_scores(query)
    return [float(score) for score in scores / (scores.max() or 1)]


def rank(need: Need, passages: Sequence[Passage]) -> list[Candidate]:
    """Every unit, best first."""
    candidates = [candidate for passage in passages for candidate in _candidates(need, passage)]
    for candidate, score in zip(
        candidates, bm25(list(need.weights), [list(candidate.unit.terms) for candidate in candidates]), strict=True
    ):
        candidate.score += 0.3 * score
    return sorted(candidates, key=lambda candidate: -candidate.score)


def _candidates(need: Need, passage: Passage) -> Iterable[Candidate]:
    setting = frozenset(terms(f"{known_about(passage)} {passage.about} {passage.title} {passage.section or ''}"))
    in_passage = need.covered(passage.terms | setting)
    pairs = set(pairwise(terms(need.text)))
    gives = [gives for asks, gives in _EXPECTED if asks.search(need.text)][:1]
    units = passage.units[:_MAX_UNITS]
    for place, unit in enumerate(units):
        own = need.covered(unit.terms)
        near = need.covered(unit.terms | setting | frozenset(terms(unit.heading)) | units[max(place - 1, 0)].terms)
        phrases = len(pairs.intersection(pairwise(terms(unit.text)))) / len(pairs) if pairs and own else 0
        fits = any(pattern.search(unit.text) for pattern in gives)
        score = 0.6 * own + 0.5 * near + 0.5 * in_passage + 0.4 * passage.score + 0.3 * phrases + 0.2 * fits
        relevance = (near + in_passage) / 2 if need.weights else passage.score
        if passage.similarity is not None:
            relevance = 0.6 * relevance + 0.4 * min(max((passage.similarity - 0.1) / 0.55, 0), 1)
        yield Candidate(passage, place, score * _worth(unit, passage) - 0.002 * place, relevance, own > 0, fits)


def _worth(unit: Unit, passage: Passage) -> float:
    """How well a unit reads as part of an answer."""
    count = len(unit.text.split())
    if unit.kind == "title":
        return 1 if passage.status or passage.type == "commit" or len(passage.units) == 1 else 0.6
    if unit.kind == "code" or count > 2 * _LONG_UNIT:
        return 0.75
    is_fragment = count < 4 and unit.text.isascii() and len(passage.units) > 1
    return 0.7 if is_fragment or unit.text.endswith("?") else 1


def says_the_same(first: Unit, second: Unit) -> bool:
    """Sentences that differ in a number or a negation are never repeats, however alike."""
    if min(overlap(first.terms, second.terms), overlap(second.terms, first.terms)) < _SAME:
        return False
    decisive = [
        [word.stem for word in words(unit.text) if word.is_exact or word.is_negation] for unit in (first, second)
    ]
    return decisive[0] == decisive[1]


@dataclass(frozen=True)
class Appetite:
    """How much to take."""

    tokens: int
    """For an answer in prose."""
    ceiling: int
    """For one from a tracker or a log, where labels take room and several records may bear on the question."""
    share: float
    """Of the best score, which any other sentence has to reach."""
    per_passage: int
    passages: int


def pick(
    ranked: Sequence[Candidate], appetite: Appetite, floor: float, overhead: Mapping[Passage, int]
) -> list[Candidate]:
    """The best that fit, each with its repeats. `overhead` is what it costs to introduce a passage."""
    picked: list[Candidate] = []
    left = appetite.tokens
    for candidate in ranked:
        if picked and candidate.score < appetite.share * picked[0].score:
            break
        if earlier := next((other for other in picked if says_the_same(other.unit, candidate.unit)), None):
            if candidate.passage not in (earlier.passage, *(repeat.passage for repeat in earlier.repeats)):
                earlier.repeats.append(candidate)
            continue
        taken = [other.passage for other in picked]
        siblings = taken.count(candidate.passage)
        cost = count_tokens(candidate.unit.text) + 2 + (0 if siblings else overhead[candidate.passage])
        has_room = siblings < appetite.per_passage if siblings else len(set(taken)) < appetite.passages
        if not picked or (cost <= left and has_room and (siblings or candidate.relevance >= floor)):
            picked.append(candidate)
            left -= cost
    return picked
