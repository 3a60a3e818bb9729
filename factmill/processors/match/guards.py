"""Tells whether two texts that look alike say the same, or the opposite.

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
_CONDITIONS = frozenset({"if", "when", "unless"})
_DIRECTIONS = {"to": "to", "into": "to", "onto": "to", "from": "from"}


class Difference(NamedTuple):
    """How far apart two texts are that nothing decisive tells apart."""

    shared: int
    """How many content words both have."""
    changed: int
    """How many words were put in, left out or replaced."""
    replaces: bool
    """Whether each text has a word that the other lacks."""


class _Placed(NamedTuple):
    """A content word that both texts have."""

    stem: str
    lead: tuple[str, ...]
    """The small words between it and the content word before."""


def difference(one: Sequence[MatchWord], other: Sequence[MatchWord]) -> Difference | None:
    """Return how far apart two texts are.

    Returns None if they differ in a number, a negation, a name, a decisive word or who does what to whom.
    """
    if exact_part(one) != exact_part(other):
        return None
    stems = _content_stems(one)
    other_stems = _content_stems(other)
    shared = stems & other_stems
    if not shared or _has_decisive(stems ^ other_stems, (*one, *other)):
        return None
    if _negated(one) & shared != _negated(other) & shared or not _same_order(one, other, shared):
        return None
    only = len(stems) - len(shared)
    other_only = len(other_stems) - len(shared)
    replaces = only > 0 and other_only > 0
    if stems != other_stems and not _outlines_agree(one, other, shared, replaces):
        return None
    return Difference(len(shared), max(only, other_only), replaces)


def _content_stems(words: Sequence[MatchWord]) -> set[str]:
    return {word.stem for word in words if is_content(word)}


def _has_decisive(unshared: set[str], words: Sequence[MatchWord]) -> bool:
    """Return whether the stems that only one text has include a decisive word, a name, or a word and its opposite."""
    if unshared & _DECISIVE:
        return True
    if any(word.kind == "name" and word.stem in unshared for word in words):
        return True
    return any(prefix + stem in unshared for stem in unshared for prefix in _NEGATING)


def _outlines_agree(one: Sequence[MatchWord], other: Sequence[MatchWord], shared: set[str], replaces: bool) -> bool:
    """A new word in another place is a new statement, not another word for the same thing."""
    outline = _outline(one, shared)
    other_outline = _outline(other, shared)
    if replaces:
        return outline == other_outline
    return len(outline) - outline.count(None) == len(other_outline) - other_outline.count(None)


def exact_part(words: Sequence[MatchWord]) -> list[str]:
    """Return the numbers and negations, which near-duplicates must have in common."""
    return sorted(word.stem for word in words if word.kind in ("number", "negation"))


def denies(negative: Sequence[MatchWord], positive: Sequence[MatchWord]) -> bool:
    """Return whether the first text denies what the second says, or a part of it."""
    if not _negated(negative) or any(word.kind == "negation" for word in positive):
        return False
    denied = _content_stems(negative)
    said = _content_stems(positive)
    if len(denied) < 2 or not denied <= said or len(said) > 2 * len(denied):
        return False
    negative_stems = {word.stem for word in negative}
    # "Login does not work" and "Login works on Android" can both be true.
    if any(_narrows(word) for word in positive if word.stem not in negative_stems):
        return False
    if negative_stems & _CONDITIONS:
        return False
    is_one_passive = ("by" in negative_stems) != any(word.stem == "by" for word in positive)
    return is_one_passive or _same_order(negative, positive, denied)


def _narrows(word: MatchWord) -> bool:
    """Return whether a word can limit a statement to some cases."""
    if word.stem in _QUALIFIERS or word.kind == "name":
        return True
    return word.kind == "number" and word.stem not in SMALL_NUMBERS


def _negated(words: Sequence[MatchWord]) -> set[str]:
    """Return the content word that follows each negation."""
    kept = [word for word in words if is_content(word) or word.kind == "negation"]
    return {word.stem for before, word in pairwise(kept) if before.kind == "negation"}


def _outline(words: Sequence[MatchWord], shared: set[str]) -> list[str | None]:
    """Return the content words, with None for each that is not shared."""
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
    return _is_rotation(first, second)


def _is_rotation(first: list[_Placed], second: list[_Placed]) -> bool:
    """Return whether what is left of two texts is the same two phrases, which have changed places harmlessly."""
    stems = [word.stem for word in first]
    other_stems = [word.stem for word in second]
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
    """The arguments are the first word of each of two phrases, before and after they changed places."""
    if back.lead == front_moved.lead and back.lead in (("and",), ("or",)):
        return True
    return front.lead == front_moved.lead and back.lead == back_moved.lead and front.lead != back.lead


def _opposed(one: _Placed, other: _Placed) -> bool:
    """Return whether two words are led in opposite ways, as in "to S3" and "from S3", or "calls" and "called by"."""
    directions = {_DIRECTIONS[word] for word in (*one.lead, *other.lead) if word in _DIRECTIONS}
    if one.lead == other.lead:
        return False
    return len(directions) == 2 or {one.lead, other.lead} in ({(), ("by",)}, {("and",), ("or",)})
