"""The citation check: does what a sentence cites say what the sentence says?

It compares words and needs no model. So it errs towards refusing a free paraphrase, and it cannot see a false claim
that is made wholly of a source sentence's own words in a new order.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise

from factmill.answers.evidence.labels import known_about, time_of
from factmill.answers.evidence.protocol import Quote, SourcePassage
from factmill.text.sentences import Unit
from factmill.text.words import PRONOUN, Word, stem, terms, words

MIN_SUPPORT = 0.8
_MAX_UNITS = 4
_SCOPE = 3
_DIRECTIONS = frozenset({"from", "to", "before", "after", "above", "below", "over", "under", "until", "since"})
_LAYOUT = re.compile(r"\s+|\|(?: --- \|)+|\|")
_STOPS = " .!?:;,。！？"
_QUOTATION = re.compile(r'["“„«]\s?([^"“”«»]{12,}?)\s?["”“»]')
# Words with which a writer points at a source, and which so need no support.
_POINTING = frozenset(
    terms(
        """source sources states says said mentions notes reports describes explains indicates shows document text
        context issue commit comment status priority assigned titled answer question summary based provided following"""
    )
)
_OPPOSITES = {
    frozenset(map(stem, pair.split("/")))
    for pair in """enabled/disabled increase/decrease increase/reduce raise/lower rise/fall before/after more/less
        more/fewer most/least above/below open/closed add/remove start/stop pass/fail succeed/fail allow/deny
        allow/block accept/reject true/false higher/lower high/low faster/slower fast/slow larger/smaller on/off
        up/down win/lose first/last minimum/maximum supported/unsupported valid/invalid include/exclude
        required/optional possible/impossible available/unavailable safe/unsafe fixed/broken""".split()  # noqa: SIM905
}


@dataclass(frozen=True)
class Verdict:
    quotes: Sequence[Quote] = ()
    """What bears the sentence out. A cited passage that adds nothing is not among them."""
    reason: str | None = None
    detail: str = ""

    @property
    def holds(self) -> bool:
        return self.reason is None


def check(sentence: str, cited: Sequence[SourcePassage]) -> Verdict:
    """`sentence` is plain text, without its markers."""
    bare = sentence.rstrip(_STOPS)
    verbatim = [(p, unit) for p in cited for unit in p.units if unit.text.rstrip(_STOPS) == bare]
    if len(verbatim) >= len(cited) > 0:
        return Verdict(verbatim)
    wanted = frozenset(terms(sentence))
    quotes = _cover(wanted, cited)
    if not quotes:
        return Verdict(reason="unsupported", detail="what it cites has none of its words")
    passages = list(dict.fromkeys(passage for passage, _ in quotes))
    claim = words(_without_dates(sentence, passages))
    sources = [words(_without_dates(unit.text, passages)) for _, unit in quotes]
    around = " ; ".join(f"{known_about(p)} ; {p.about} ; {p.title} ; {p.section or ''}" for p in passages)
    known = set(terms(" ; ".join([around, *(unit.heading for _, unit in quotes)])))
    known.update(*(unit.terms for _, unit in quotes))
    for reason, detail in _faults(claim, sources, known):
        return Verdict(reason=reason, detail=detail)
    return Verdict([*quotes, *_seconding(wanted, claim, [p for p in cited if p not in passages])])


def check_code(code: str, cited: Sequence[SourcePassage]) -> Verdict:
    """Code is never paraphrased: but for its white space, it has to stand in one passage as it is."""
    bare = _LAYOUT.sub("", code)
    for passage in cited:
        if bare and bare in _LAYOUT.sub("", passage.title + passage.text):
            return Verdict([(passage, Unit(code, "code"))])
    return Verdict(reason="unsupported", detail="no source has this code")


def check_translation(sentence: str, cited: Sequence[SourcePassage]) -> Verdict:
    """Words cannot be compared across languages, so the sentence has to quote the ones that it rests on."""
    for quotation in _QUOTATION.finditer(sentence):
        if quotes := [(p, unit) for p in cited for unit in p.units if quotation[1].rstrip(_STOPS) in unit.text][:1]:
            claim, source = words(sentence.replace(quotation[0], " ")), words(quotes[0][1].text)
            known = {word.stem.replace(",", ".") for word in source + words(known_about(quotes[0][0]))}
            if wrong := [word.text for word in claim if word.is_exact and word.stem.replace(",", ".") not in known]:
                return Verdict(reason="number", detail=f"{wrong[0]} is not in what it cites")
            if bool(_denied(claim)) != bool(_denied(source)):
                return Verdict(reason="negation", detail="it and its source differ in what they deny")
            return Verdict(quotes)
    return Verdict(reason="unsupported", detail="it is in another language than its source, and quotes none of it")


def _cover(wanted: frozenset[str], cited: Sequence[SourcePassage]) -> list[Quote]:
    """The few units that have the most of the words. One stray word does not bring in another unit."""
    candidates = [(passage, unit) for passage in cited for unit in passage.units]
    chosen: list[Quote] = []
    left = wanted
    while candidates and len(chosen) < _MAX_UNITS:
        best = max(candidates, key=lambda quote: (len(left & quote[1].terms), -len(quote[1].terms - wanted)))
        gain = left & best[1].terms
        if len(gain) < (1 if not chosen or _is_antecedent(best, chosen[0]) else 2):
            break
        chosen.append(best)
        left -= gain
    return chosen


def _is_antecedent(earlier: Quote, later: Quote) -> bool:
    return (earlier[1], later[1]) in pairwise(later[0].units) and bool(PRONOUN.search(later[1].text))


def _seconding(wanted: frozenset[str], claim: list[Word], others: Sequence[SourcePassage]) -> Iterator[Quote]:
    for passage in others:
        for _, unit in _cover(wanted, [passage])[:1]:
            if not any(_faults(claim, [words(unit.text)], set(unit.terms))):
                yield passage, unit


def _without_dates(text: str, passages: Sequence[SourcePassage]) -> str:
    """A passage's own date may be given whole. Its parts are not numbers that the passage states."""
    for time in filter(None, (time for p in passages for time in (p.created, p.updated, time_of(p)))):
        for written in (f"{time:%Y-%m-%d}", f"{time:%B} {time.day}, {time.year}", f"{time.day} {time:%B %Y}"):
            text = text.replace(written, " ")
    return text


def _faults(claim: list[Word], sources: list[list[Word]], known: set[str]) -> Iterator[tuple[str, str]]:
    content = {
        word.stem: word for word in claim if word.is_content and (word.stem in known or word.stem not in _POINTING)
    }
    missing = [word for word in content.values() if word.stem not in known]
    if len(missing) > (1 - MIN_SUPPORT) * len(content) + 1e-9 and not all(word.is_exact for word in missing):
        yield "unsupported", f"{len(missing)} of its {len(content)} words are not in what it cites"
    for word in missing:
        if word.is_exact:
            yield "number", f"{word.text} is not in what it cites"
        elif word.is_capitalized and word is not claim[0]:
            yield "name", f"{word.text} is not in what it cites"
    if not _negations_agree(claim, sources):
        yield "negation", "it and its source differ in what they deny"
    if swapped := _swapped_numbers(claim, sources):
        yield "number", f"{swapped} stands in the place of another number"
    for source in sources:
        yield from _substitutions(claim, source, [other for other in sources if other is not source])


def _swapped_numbers(claim: list[Word], sources: list[list[Word]]) -> str | None:
    """As in "from 64 to 16": the word before a number leads to another number in the source."""
    pairs = {(first.stem, second.stem) for source in sources for first, second in pairwise(source) if second.is_exact}
    leads = {first for first, _ in pairs} & _DIRECTIONS
    wrong = (b.text for a, b in pairwise(claim) if b.is_exact and a.stem in leads and (a.stem, b.stem) not in pairs)
    return next(wrong, None)


def _denied(text: list[Word]) -> list[list[str]]:
    """For each negation, the first few words that it governs."""
    scopes = []
    for at, word in enumerate(text):
        following = text[at + 1 : at + 10]
        if word.is_negation and not (following and following[0].stem in ("only", "just")):
            governed = [later.stem for later in following if later.is_content and later.clause == word.clause]
            scopes.append(governed[:_SCOPE] or [earlier.stem for earlier in text[:at] if earlier.is_content][-1:])
    return [scope for scope in scopes if scope]


def _negations_agree(claim: list[Word], sources: list[list[Word]]) -> bool:
    ours, said = _denied(claim), {word.stem for word in claim}
    theirs = [scope for source in sources for scope in _denied(source)]
    repeated = [scope for scope in theirs if 2 * len(said.intersection(scope)) > len(scope) or scope[0] in said]

    def is_among(scope: list[str], others: list[list[str]]) -> bool:
        return any(scope[0] in other or other[0] in scope for other in others)

    return all(is_among(scope, theirs) for scope in ours) and all(is_among(scope, ours) for scope in repeated)


def _substitutions(claim: list[Word], source: list[Word], others: list[list[Word]]) -> Iterator[tuple[str, str]]:
    """Where the sentence follows its source but for one value, that value has been swapped."""
    stems = [word.stem for word in claim]
    elsewhere = {pair for other in others for pair in pairwise(word.stem for word in other)}
    ours = {word.stem for word in claim}
    steps = SequenceMatcher(None, stems, [word.stem for word in source], autojunk=False).get_opcodes()
    for step, start, end, source_start, source_end in steps:
        changed = claim[start:end] + source[source_start:source_end]
        if step in ("insert", "delete") and start > 0 and [word.stem for word in changed] == ["not"]:
            yield "negation", "it and its source differ in what they deny"
        if step != "replace" or end - start > 3 or elsewhere.intersection(pairwise(stems[max(start - 1, 0) : end + 1])):
            continue
        replaced = source[source_start:source_end]
        is_reordered = ours.issuperset(word.stem for word in replaced if word.is_content)
        if is_reordered and end - start > 1 and not claim[start].is_content:
            # A whole phrase has moved: "On Tuesday, ...".
            continue
        # At either end of the sentence the source may simply go on.
        replaced = (
            replaced[-(end - start) :] if start == 0 else replaced[: end - start] if end == len(claim) else replaced
        )
        for word in claim[start:end] if len(replaced) <= 3 else ():
            for original in replaced:
                if reason := _clash(word, original, original.stem in ours):
                    yield reason, f"it has {word.text} where its source has {original.text}"


def _clash(word: Word, original: Word, is_kept: bool) -> str | None:
    if word.is_exact and original.is_exact:
        return "number"
    if frozenset((word.stem, original.stem)) in _OPPOSITES:
        return "negation"
    is_name = word.is_capitalized and original.is_capitalized and not word.is_exact and word.stem not in _POINTING
    return "name" if is_name and (word.start or not is_kept) else None
