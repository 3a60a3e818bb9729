"""A context by a profile: cut the best facts its way, weigh the cuts by what it prefers, and fill the window."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from factmill.models.search import Context
from factmill.retrieval.context import patterns
from factmill.retrieval.context.assembly import Budget, Piece, best_part, package
from factmill.retrieval.context.chunking import Span, cut
from factmill.retrieval.request import Candidate
from factmill.retrieval.searcher import SearchRun
from factmill.settings.profiles import Profile
from factmill.text.markup import plain_text
from factmill.text.passages import Passage
from factmill.text.terms import terms_of

# For each preference that a text shows: its pattern, how many matches make it whole, and what that adds.
_SIGNS: dict[str, tuple[re.Pattern[str], int, float]] = {
    "syntax": (patterns.DEFINITION, 1, 0.5),
    "structure": (patterns.HEADING, 1, 0.5),
    "traces": (patterns.FRAME, 2, 1.5),
    "logs": (patterns.LOG, 2, 0.7),
    "system": (patterns.SYSTEM, 4, 0.7),
    "cves": (patterns.VULNERABILITY, 2, 1.5),
    "authentication": (patterns.AUTHENTICATION, 2, 0.4),
}
_OWN_TYPE = 1.0
_PLAINLY_RELEVANT = 0.5
"""Under this, preferences count for less: a trace of some other fault is no help."""
_UNASKED = 0.35
"""What a cut with no word of the query is worth, beside the best of its fact."""
_FOLLOWING = 0.9
"""What a cut inherits from a better one that needs it."""
_SAME_SOURCE = 0.5
_FEWEST_FACTS = 30
_OFFERED = 3
"""Facts are cut until this many times the budget is on offer."""
_LONGEST_TEXT = 60_000
_SMALLEST_CUT = 48
_MOST_CALLS = 12


@dataclass(eq=False)
class Cut(Piece):
    """Its `place` is where it starts in its fact's text."""

    span: Span = field(default=Span(0, 0))
    is_wanted: bool = False

    @cached_property
    def terms(self) -> frozenset[str]:
        return frozenset(terms_of(self.passage.text))


def pack(found: SearchRun, profile: Profile, budget: Budget, find: Callable[[str], SearchRun]) -> Context:
    """`find` searches as `found` did, for other words."""
    with found.timings.of("cut"):
        idf = found.index.keywords.idf(list(found.query.weights))
        cuts: list[Cut] = []
        offered = 0
        for rank, candidate in enumerate(found.candidates):
            if rank >= _FEWEST_FACTS and offered > _OFFERED * budget.max_tokens:
                break
            cuts += (own := _weighed(_cuts(found, candidate, profile, budget), profile, idf))
            offered += sum(len(one.passage.text) // 4 for one in own[: profile.per_artifact] if one.is_wanted)
    if "completeness" in profile.prefers:
        _complete(cuts)
    if "dependencies" in profile.prefers:
        cuts += _depend(cuts, profile, budget, find)
    offer = sorted((one for one in cuts if one.is_wanted), key=lambda one: -one.score)
    if "breadth" in profile.prefers:
        offer = _across_sources(offer)
    return package(found, _fill(offer, profile, budget, frozenset(idf)), budget)


def _cuts(found: SearchRun, candidate: Candidate, profile: Profile, budget: Budget) -> list[Cut]:
    if not (fact := found.index.fact(candidate.head.record["id"])):
        return []
    is_code = candidate.shown["artifact_type"] == "code"
    # Code is taken as it was written. A document's text begins with its title already.
    head, body = (fact.content, fact.body) if is_code else (plain_text(fact.content), plain_text(fact.body))
    text = body if body and (is_code or head in body[: len(head) + 10]) else f"{head}\n\n{body}".strip("\n")
    begin = 0
    if len(text) > _LONGEST_TEXT:
        best = found.index.passages([(candidate.head.number, candidate.places[0])]).values()
        begin = max([0, *(text.find(passage.text[:200]) - _LONGEST_TEXT // 2 for passage in best)])
    part, is_paged = text[begin : begin + _LONGEST_TEXT], "\f" in text
    cuts = []
    for span in cut(part, is_code, profile, budget.count):
        page = text.count("\f", 0, begin + span.start) + 1 if is_paged else None
        passage = Passage(part[span.start : span.end], span.section, page)
        cuts.append(Cut(candidate, span.start, 0.0, passage, span=span))
    return cuts


def _weighed(cuts: list[Cut], profile: Profile, idf: Mapping[str, float]) -> list[Cut]:
    """One fact's, best first. One is wanted if it has much of the query, or is the kind of thing that the job needs."""
    fits = [sum(idf[term] for term in one.terms & idf.keys()) for one in cuts]
    if not cuts:
        return []
    best, candidate = max(fits), cuts[0].candidate
    # Similarity marks a fact down for its length, which is no fault in one that is about to be cut.
    similarity = candidate.scores.get("similarity", 1.0)
    relevance = max(similarity, candidate.scores.get("coverage", 0.0))
    worth = candidate.score + profile.weights.get("similarity", 1.0) * (relevance - similarity)
    for one, fit in zip(cuts, fits, strict=True):
        fit = fit / best if best else float(one is cuts[0])
        if one.span.defines and set(terms_of(one.span.defines, as_query=True)) <= idf.keys():
            fit += 1
        signs = {name: _shown(name, one.passage.text) for name in profile.prefers if name in _SIGNS}
        is_opening = profile.chunking == "overview" and one is cuts[0]
        is_sought = is_opening or any(signs.get(name) for name in ("traces", "logs", "cves"))
        fit = max(fit, 0.8 * is_sought)
        liking = sum(signs.values()) + _OWN_TYPE * (candidate.shown["artifact_type"] in profile.types)
        liking = 1 + liking * min(1.0, relevance / _PLAINLY_RELEVANT)
        one.score, one.is_wanted = worth * (_UNASKED + (1 - _UNASKED) * fit) * liking, fit >= 0.4
    return sorted(cuts, key=lambda one: -one.score)


def _shown(name: str, text: str) -> float:
    pattern, enough, worth = _SIGNS[name]
    return worth * min(1.0, len(pattern.findall(text)) / enough)


def _best(cuts: Sequence[Cut], count: int) -> list[Cut]:
    return sorted((one for one in cuts if one.is_wanted), key=lambda one: -one.score)[:count]


def _raise(one: Cut, score: float) -> None:
    one.score, one.is_wanted = max(one.score * one.is_wanted, score), True


def _complete(cuts: Sequence[Cut]) -> None:
    """The sections beside the best ones, the nearest first: the next step seldom repeats the question."""
    for best in _best(cuts, 3):
        own = sorted((one for one in cuts if one.candidate is best.candidate), key=lambda one: one.place)
        at, score = own.index(best), best.score
        for place, one in enumerate(own):
            _raise(one, score * _FOLLOWING ** (place - at if place >= at else 2 * (at - place)))


def _depend(cuts: Sequence[Cut], profile: Profile, budget: Budget, find: Callable[[str], SearchRun]) -> list[Cut]:
    """Raise the rest of the best functions, what they call and their files' imports. Returns cuts of further files."""
    callers = [one for one in _best(cuts, 2) if one.span.defines]
    called: dict[str, float] = {}
    for caller in callers:
        for one in (one for one in cuts if one.candidate is caller.candidate):
            if one.span.defines == caller.span.defines:
                _raise(one, caller.score * _FOLLOWING)
                for name in patterns.CALL.findall(one.passage.text):
                    called.setdefault(name, caller.score * _FOLLOWING**2)
            elif one.place == 0 and patterns.IMPORT.search(one.passage.text):
                _raise(one, caller.score * _FOLLOWING**3)
    further: list[Cut] = []
    if missing := [name for name in called if not any(one.span.defines == name for one in cuts)][:_MOST_CALLS]:
        more, known = find(" ".join(missing)), {one.candidate.head.number for one in cuts}
        files = [c for c in more.candidates if c.shown["artifact_type"] == "code" and c.head.number not in known]
        further = [one for candidate in files for one in _cuts(more, candidate, profile, budget)]
    for name, score in called.items():
        defining = [one for one in (*cuts, *further) if one.span.defines == name]
        near = [one for one in defining if any(one.candidate is caller.candidate for caller in callers)]
        # A name that several other files define could be any of them.
        for one in near or (defining if len({one.candidate for one in defining}) == 1 else ()):
            _raise(one, score)
    return further


def _across_sources(offer: Sequence[Cut]) -> list[Cut]:
    seen = Counter[tuple[str, str]]()
    for one in offer:
        kind = one.candidate.shown["source"], one.candidate.shown["artifact_type"]
        one.score /= 1 + _SAME_SOURCE * seen[kind]
        seen[kind] += 1
    return sorted(offer, key=lambda one: -one.score)


def _fill(offer: Sequence[Cut], profile: Profile, budget: Budget, asked: frozenset[str]) -> Iterator[Cut]:
    """A function or a trace that does not fit is left out, unless there would be nothing."""
    taken: dict[Candidate, list[Span]] = {}
    threads, texts, left = Counter[str](), set[str](), budget.max_tokens
    for one in offer:
        if threads[one.thread] >= profile.per_artifact or one.passage.text in texts:
            continue
        start, end = one.span[:2]
        for other in taken.get(one.candidate, ()):
            start = other.end if other.start <= start < other.end else start
            end = other.start if other.start < end <= other.end else end
        text = one.passage.text[start - one.place : max(start, end) - one.place].lstrip("\n\f").rstrip()
        if budget.count(text) > left:
            may_cut = not texts or (left >= _SMALLEST_CUT and not (one.span.is_whole or one.span.defines))
            text = best_part(text, left, asked, budget.count) if may_cut else ""
        if text and (tokens := budget.count(text)) <= left:
            one.text, left = text, left - tokens
            taken.setdefault(one.candidate, []).append(one.span)
            threads[one.thread] += 1
            texts.add(one.passage.text)
            yield one
