"""The citation check: does what a sentence cites say what the sentence says?

It compares words and needs no model. So it errs towards refusing a free paraphrase, and it cannot see a false claim
that is made wholly of a source sentence's own words in a new order. This file finds the quotes that a sentence rests
on, and `mismatches.py` compares the sentence with them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from factmill.answers.evidence.labels import known_about, time_of
from factmill.answers.evidence.protocol import Quote, SourcePassage
from factmill.answers.writing.mismatches import first_mismatch, translation_mismatch
from factmill.text.sentences import Unit
from factmill.text.words import PRONOUN, Word, terms, words

_MAX_QUOTES = 4
_LAYOUT = re.compile(r"\s+|\|(?: --- \|)+|\|")
_STOPS = " .!?:;,。！？"
_QUOTATION = re.compile(r'["“„«]\s?([^"“”«»]{12,}?)\s?["”“»]')


@dataclass(frozen=True)
class Verdict:
    """The outcome of a check. It has quotes if the sentence holds, and a reason if it does not."""

    quotes: Sequence[Quote] = ()
    """What bears the sentence out. A cited passage that adds nothing is not among them."""
    reason: str | None = None
    detail: str = ""

    @property
    def holds(self) -> bool:
        return self.reason is None


def check(sentence: str, cited: Sequence[SourcePassage]) -> Verdict:
    """Check a sentence against the passages that it cites. `sentence` is plain text, without its markers."""
    bare = sentence.rstrip(_STOPS)
    verbatim = [(passage, unit) for passage, unit in _all_quotes(cited) if unit.text.rstrip(_STOPS) == bare]
    if cited and len(verbatim) >= len(cited):
        return Verdict(verbatim)

    wanted = frozenset(terms(sentence))
    quotes = _covering_quotes(wanted, cited)
    if not quotes:
        return Verdict(reason="unsupported", detail="what it cites has none of its words")

    quoted_passages = list(dict.fromkeys(passage for passage, _ in quotes))
    claim = words(_without_dates(sentence, quoted_passages))
    sources = [words(_without_dates(unit.text, quoted_passages)) for _, unit in quotes]
    mismatch = first_mismatch(claim, sources, _known_terms(quotes))
    if mismatch:
        return Verdict(reason=mismatch.reason, detail=mismatch.detail)

    others = [passage for passage in cited if passage not in quoted_passages]
    return Verdict(quotes + _corroborating_quotes(wanted, claim, others))


def check_code(code: str, cited: Sequence[SourcePassage]) -> Verdict:
    """Check code or a table. It is never paraphrased: but for its layout, it has to stand in one passage as it is."""
    bare = _LAYOUT.sub("", code)
    for passage in cited:
        if bare and bare in _LAYOUT.sub("", passage.title + passage.text):
            return Verdict([(passage, Unit(code, "code"))])
    return Verdict(reason="unsupported", detail="no source has this code")


def check_translation(sentence: str, cited: Sequence[SourcePassage]) -> Verdict:
    """Check a sentence that is in another language than its sources.

    Words cannot be compared across languages, so the sentence has to quote the ones that it rests on.
    """
    for quotation in _QUOTATION.finditer(sentence):
        quoted_text = quotation[1].rstrip(_STOPS)
        for passage, unit in _all_quotes(cited):
            if quoted_text not in unit.text:
                continue
            claim = words(sentence.replace(quotation[0], " "))
            mismatch = translation_mismatch(claim, words(unit.text), words(known_about(passage)))
            if mismatch:
                return Verdict(reason=mismatch.reason, detail=mismatch.detail)
            return Verdict([(passage, unit)])
    return Verdict(reason="unsupported", detail="it is in another language than its source, and quotes none of it")


def _all_quotes(passages: Sequence[SourcePassage]) -> list[Quote]:
    return [(passage, unit) for passage in passages for unit in passage.units]


def _covering_quotes(wanted: frozenset[str], cited: Sequence[SourcePassage]) -> list[Quote]:
    """Return the few units that together have the most of the wanted terms, the best first."""
    candidates = _all_quotes(cited)
    chosen: list[Quote] = []
    uncovered = wanted

    def merit(quote: Quote) -> tuple[int, int]:
        _, unit = quote
        return len(uncovered & unit.terms), -len(unit.terms - wanted)

    while candidates and len(chosen) < _MAX_QUOTES:
        best = max(candidates, key=merit)
        _, unit = best
        gained = uncovered & unit.terms
        if not gained:
            break
        # One stray word does not bring in another unit, unless that unit says what a pronoun stands for.
        if len(gained) == 1 and chosen and not _is_antecedent(unit, chosen[0]):
            break
        chosen.append(best)
        uncovered -= gained
    return chosen


def _is_antecedent(earlier: Unit, quote: Quote) -> bool:
    passage, later = quote
    return (earlier, later) in pairwise(passage.units) and bool(PRONOUN.search(later.text))


def _known_terms(quotes: Sequence[Quote]) -> set[str]:
    """Return the terms that a sentence may use: those of the quotes, and of the titles and labels around them."""
    known: set[str] = set()
    for passage, unit in quotes:
        surroundings = [known_about(passage), passage.about, passage.title, passage.section or "", unit.heading]
        known.update(unit.terms, terms(" ; ".join(surroundings)))
    return known


def _corroborating_quotes(wanted: frozenset[str], claim: list[Word], others: Sequence[SourcePassage]) -> list[Quote]:
    """Return the best unit of each other passage, if that unit alone bears out the claim."""
    corroborating = []
    for passage in others:
        quotes = _covering_quotes(wanted, [passage])
        if not quotes:
            continue
        _, unit = quotes[0]
        if not first_mismatch(claim, [words(unit.text)], unit.terms):
            corroborating.append((passage, unit))
    return corroborating


def _without_dates(text: str, passages: Sequence[SourcePassage]) -> str:
    """Remove the passages' own dates. A sentence may give one whole, but its parts are not numbers that they state."""
    for passage in passages:
        for time in (passage.created, passage.updated, time_of(passage)):
            if time is None:
                continue
            for spelling in (f"{time:%Y-%m-%d}", f"{time:%B} {time.day}, {time.year}", f"{time.day} {time:%B %Y}"):
                text = text.replace(spelling, " ")
    return text
