"""Whether two texts that look alike say the same, or the opposite.

Similarity alone cannot tell: "api calls billing" and "billing calls api" have the same words, and nearly one vector.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from factmill.processors.match.words import SMALL_NUMBERS, MatchWord, is_content, words_of

# No text may gain or lose one of these and still say the same.
_DECISIVE = frozenset(
    word.stem
    for word in words_of(
        """off without before after above below over under up down more less most least only all always except unless
        enable disable allow deny block add remove delete drop create destroy start stop pause resume open close show
        hide increase decrease raise lower reduce upgrade downgrade pass fail succeed success failure accept reject
        true false left right top bottom first last next previous min max minimum maximum high low fast slow large small
        big long short old new read write get set import export upload download send receive encode decode encrypt
        decrypt input output inside outside width height horizontal vertical portrait landscape public private client
        server local remote sync async login logout revert test docs documentation deprecate win lose buy sell
        monday tuesday wednesday thursday friday saturday sunday today yesterday tomorrow"""
    )
)
_NEGATING = ("un", "dis", "non", "in", "im", "de", "anti")
_QUALIFIERS = frozenset(word.stem for word in words_of("if when while but or unless except only until sometimes"))
_DIRECTIONS = {"to": "to", "into": "to", "onto": "to", "from": "from"}


class Difference(NamedTuple):
    """Of two texts that nothing else tells apart."""

    shared: int
    changed: int
    """How many words were put in, left out or replaced."""
    replaces: bool


class _Placed(NamedTuple):
    stem: str
    lead: tuple[str, ...]
    """The small words between it and the content word before."""


def difference(one: Sequence[MatchWord], other: Sequence[MatchWord]) -> Difference | None:
    """None if they differ in a number, a negation, a name, a decisive word or who does what to whom."""
    if exact_part(one) != exact_part(other):
        return None
    stems, other_stems = ({word.stem for word in words if is_content(word)} for words in (one, other))
    only, other_only, shared = stems - other_stems, other_stems - stems, stems & other_stems
    unshared = only | other_only
    if not shared or unshared & _DECISIVE or any(w.kind == "name" and w.stem in unshared for w in (*one, *other)):
        return None
    if any(prefix + stem in unshared for stem in unshared for prefix in _NEGATING):
        return None
    if _negated(one) & shared != _negated(other) & shared or not _same_order(one, other, shared):
        return None
    # A new word in another place is a new statement, not another word for the same thing.
    outline, other_outline = _outline(one, shared), _outline(other, shared)
    if (only and other_only and outline != other_outline) or (
        unshared and len(outline) - outline.count(None) != len(other_outline) - other_outline.count(None)
    ):
        return None
    return Difference(len(shared), max(len(only), len(other_only)), bool(only and other_only))


def exact_part(words: Sequence[MatchWord]) -> list[str]:
    """The numbers and negations, which near-duplicates must have in common."""
    return sorted(word.stem for word in words if word.kind in ("number", "negation"))


def denies(negative: Sequence[MatchWord], positive: Sequence[MatchWord]) -> bool:
    """Whether the first text denies what the second says, or a part of it."""
    if not _negated(negative) or any(word.kind == "negation" for word in positive):
        return False
    denied, said = ({word.stem for word in words if is_content(word)} for words in (negative, positive))
    if len(denied) < 2 or not denied <= said or len(said) > 2 * len(denied):
        return False
    # "Login does not work" and "Login works on Android" can both be true.
    extra = {word.stem for word in positive} - {word.stem for word in negative}
    if extra & _QUALIFIERS or any(word.stem in extra and word.kind == "name" for word in positive):
        return False
    if any(word.stem in extra and word.kind == "number" and word.stem not in SMALL_NUMBERS for word in positive):
        return False
    if any(word.stem in ("if", "when", "unless") for word in negative):
        return False
    is_passive = [any(word.stem == "by" for word in words) for words in (negative, positive)]
    return is_passive[0] != is_passive[1] or _same_order(negative, positive, denied)


def _negated(words: Sequence[MatchWord]) -> set[str]:
    """The content word that follows each negation."""
    kept = [word for word in words if is_content(word) or word.kind == "negation"]
    return {word.stem for before, word in pairwise(kept) if before.kind == "negation"}


def _outline(words: Sequence[MatchWord], shared: set[str]) -> list[str | None]:
    return [word.stem if word.stem in shared else None for word in words if is_content(word)]


def _placed(words: Sequence[MatchWord], shared: set[str]) -> list[_Placed]:
    placed: list[_Placed] = []
    lead: list[str] = []
    for word in words:
        if word.stem in shared and is_content(word):
            placed.append(_Placed(word.stem, tuple(lead)))
            lead = []
        elif word.kind == "linker" or word.stem == "and":
            lead.append(word.stem)
    return placed


def _same_order(one: Sequence[MatchWord], other: Sequence[MatchWord], shared: set[str]) -> bool:
    """The shared words come in one order, but for a phrase that moved whole or two that changed sides of an "and"."""
    first, second = _placed(one, shared), _placed(other, shared)
    while first and second and first[-1].stem == second[-1].stem:
        if _opposed(first.pop(), second.pop()):
            return False
    while first and second and first[0].stem == second[0].stem:
        if _opposed(first.pop(0), second.pop(0)):
            return False
    stems, other_stems = [word.stem for word in first], [word.stem for word in second]
    if len(stems) + len(other_stems) <= 1:
        # One of them repeats a word.
        return True
    if Counter(stems) != Counter(other_stems):
        return False
    return any(
        _may_change_places(first[0], first[cut], second[-cut], second[0])
        for cut in range(1, len(stems))
        if stems[cut:] + stems[:cut] == other_stems
    )


def _may_change_places(front: _Placed, back: _Placed, front_moved: _Placed, back_moved: _Placed) -> bool:
    """Given the first word of each of two phrases, before and after they changed places."""
    if back.lead == front_moved.lead and back.lead in (("and",), ("or",)):
        return True
    return front.lead == front_moved.lead and back.lead == back_moved.lead and front.lead != back.lead


def _opposed(one: _Placed, other: _Placed) -> bool:
    """As are "to S3" and "from S3"; "calls billing" and "is called by billing"."""
    directions = {_DIRECTIONS[word] for word in (*one.lead, *other.lead) if word in _DIRECTIONS}
    if one.lead == other.lead:
        return False
    return len(directions) == 2 or {one.lead, other.lead} in ({(), ("by",)}, {("and",), ("or",)})
