"""Which of the ranked sentences make an answer: the best that fit, without repeats or padding."""

from collections.abc import Sequence

from factmill.answers.evidence.labels import is_dated, label_of
from factmill.answers.question.budget import SHORT, SelectionBudget
from factmill.answers.research.scoring import ScoredSentence
from factmill.text.sentences import Unit, leads_to
from factmill.text.tokens import count_tokens
from factmill.text.words import PRONOUN, overlap, words

_SAME = 0.8
# How much of the question a unit of a document needs, as a share of what the best one has.
_OF_THE_BEST, _OF_THE_BEST_BY_ITSELF, _OF_THE_BEST_FOR_A_BLOCK = 0.6, 0.4, 0.8


def says_the_same(first: Unit, second: Unit) -> bool:
    """Sentences that differ in a number or a negation are never repeats, however alike."""
    if min(overlap(first.terms, second.terms), overlap(second.terms, first.terms)) < _SAME:
        return False
    decisive = [
        [word.stem for word in words(unit.text) if word.is_exact or word.is_negation] for unit in (first, second)
    ]
    return decisive[0] == decisive[1]


def pick(ranked: Sequence[ScoredSentence], appetite: SelectionBudget) -> list[ScoredSentence]:
    """The best that fit, each with its repeats."""
    picked: list[ScoredSentence] = []
    tokens, words_left = appetite.tokens, appetite.words
    for candidate in ranked:
        if picked and candidate.score < picked[0].score - appetite.margin:
            break
        passage, text = candidate.passage, candidate.unit.text
        if earlier := next((other for other in picked if _repeats(other, candidate)), None):
            if passage not in (earlier.passage, *(repeat.passage for repeat in earlier.repeats)):
                earlier.repeats.append(candidate)
            continue
        taken = [other.passage for other in picked]
        siblings = taken.count(passage)
        is_labelled = is_dated(passage) and not siblings
        label = label_of(passage, appetite.in_full) + passage.title + passage.about * 2 if is_labelled else ""
        cost = count_tokens(label + ("" if label and candidate.unit.kind == "title" else text)) + 2
        length = 0 if is_dated(passage) else len(text.split()) + 1
        has_room = siblings < appetite.per_passage if siblings else len(set(taken)) < appetite.passages
        if not picked or (has_room and cost <= tokens and length <= words_left and _adds(candidate, picked, siblings)):
            picked.append(candidate)
            tokens, words_left = tokens - cost, words_left - length
    return picked


def opening_of(picked: Sequence[ScoredSentence]) -> list[ScoredSentence]:
    """The best that fit in a short answer."""
    opening, left = list(picked[:1]), SHORT - len(picked[0].unit.text.split()) - 1
    for candidate in picked[1:]:
        if (length := len(candidate.unit.text.split()) + 1) <= left:
            opening.append(candidate)
            left -= length
    return opening


def _repeats(first: ScoredSentence, second: ScoredSentence) -> bool:
    """Two issues with one title are two issues, each with a status of its own."""
    return says_the_same(first.unit, second.unit) and not (second.passage.status and second.passage != first.passage)


def _adds(candidate: ScoredSentence, picked: Sequence[ScoredSentence], siblings: int) -> bool:
    if not candidate.is_readable and (candidate.unit.kind != "code" or is_dated(candidate.passage)):
        return False
    if candidate.unit.header and not candidate.signals["own"]:
        return False
    if not is_dated(candidate.passage) and _is_padding(candidate, picked):
        return False
    earliest = min(
        (other for other in picked if other.passage == candidate.passage), key=lambda c: c.place, default=None
    )
    if earliest and candidate.place < earliest.place and not candidate.signals["own"]:
        # It could only put off the answer, unless the answer points back to it.
        return candidate.place == earliest.place - 1 and bool(PRONOUN.search(earliest.unit.text))
    return bool(siblings) or candidate.signals["passage"] >= picked[0].signals["passage"] / 3


def _is_padding(candidate: ScoredSentence, picked: Sequence[ScoredSentence]) -> bool:
    """A document has many sentences that share a word with a question. One that goes on from a quote needs none."""
    beside = (other for other in picked if other.passage == candidate.passage)
    if any(_are_neighbours(other, candidate) for other in beside):
        return False
    best, signals = picked[0].signals, candidate.signals
    if candidate.unit.is_block:
        return signals["before"] < _OF_THE_BEST_FOR_A_BLOCK * best["before"]
    says_little = candidate.place > 1 and signals["own"] < _OF_THE_BEST_BY_ITSELF * best["own"]
    return says_little or signals["before"] < _OF_THE_BEST * best["before"]


def _are_neighbours(one: ScoredSentence, other: ScoredSentence) -> bool:
    first, second = sorted((one, other), key=lambda candidate: candidate.place)
    return second.place == first.place + 1 and leads_to(first.unit, second.unit)
