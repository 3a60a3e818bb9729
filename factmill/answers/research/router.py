"""Chooses how a question is researched: from an artifact that it names, else by filter, else by search."""

import re
from dataclasses import replace

from factmill.answers.question.conditions import Conditions, read_conditions
from factmill.answers.research.brief import Brief, Excerpt, SourceConflict
from factmill.answers.research.by_artifact import brief_about, subjects_of
from factmill.answers.research.by_filter import list_matches
from factmill.answers.research.by_search import MIN_AREA_COVERAGE, brief_by_search
from factmill.answers.research.links import disagreements
from factmill.answers.research.options import ResearchOptions
from factmill.answers.research.question_terms import weigh_question
from factmill.text.words import words

_COUNTING = re.compile(r"^\W*(how many|list|show|count)\b", re.IGNORECASE)
_NOT_FOR_A_LIST = re.compile(r"\W*(does|can|should|why|when|where|how(?! many| much))\b", re.IGNORECASE)
_NEWEST = re.compile(r"\b(latest|newest|recent(ly)?)\b", re.IGNORECASE)


def research(question: str, options: ResearchOptions, only_list: bool = False) -> Brief:
    """Choose the excerpts that answer a question, with the conflicts that they are part of."""
    brief = _route(question, options, only_list)
    is_listing = brief.total is not None
    if not is_listing:
        brief.disagreements = disagreements(brief.excerpts, options.evidence)
        for conflict in brief.disagreements:
            if conflict.label != "status":
                brief.excerpts = _with_both_sides(brief.excerpts, conflict)
    return brief


def research_area(question: str, area: str, options: ResearchOptions) -> Brief:
    """Choose the excerpts on one area of a report. Evidence that says nothing of the area does not count."""
    subjects = subjects_of(question, options)
    area_terms = weigh_question(area, options.evidence)
    if subjects:
        brief = brief_about(subjects, f"{area} {question}", options)
    else:
        brief = brief_by_search(f"{area}: {question}", Conditions(), options, area_terms)
    is_linked = brief.excerpts and brief.excerpts[0].lead
    is_on_area = any(area_terms.covered(excerpt.passage.terms) >= MIN_AREA_COVERAGE for excerpt in brief.excerpts)
    if not is_linked and not is_on_area:
        brief = Brief(degraded=brief.degraded)
    return replace(brief, title=area, disagreements=disagreements(brief.excerpts, options.evidence))


def _route(question: str, options: ResearchOptions, only_list: bool) -> Brief:
    """Try each kind of question in turn."""
    subjects = [] if only_list else subjects_of(question, options)
    if subjects:
        return brief_about(subjects, question, options)
    if not options.reads_conditions:
        return brief_by_search(question, Conditions(), options)

    conditions = read_conditions(question, options.evidence, options.now)
    if only_list or _is_a_listing(question, conditions, bool(options.filters)):
        newest_first = bool(_NEWEST.search(question))
        brief = list_matches(conditions, options.filters, options.evidence, options.listed, newest_first)
        is_exact = not conditions.rest and (conditions.allowed or conditions.is_certain)
        if brief.excerpts or only_list or is_exact:
            return brief

    if conditions.certainty == "likely":
        # The period is a filter, as it is in search. If that leaves no answer, a text may be about that date.
        brief = brief_by_search(question, replace(conditions, certainty="certain"), options)
        if brief.excerpts:
            return brief
    return brief_by_search(question, conditions, options)


def _is_a_listing(question: str, conditions: Conditions, has_filters: bool) -> bool:
    if _NOT_FOR_A_LIST.match(question):
        return False
    if not conditions.rest:
        return bool(conditions.narrows or conditions.noun or has_filters)
    is_denied = any(word.is_negation for word in words(conditions.rest))
    return bool(conditions.noun and not is_denied and (conditions.narrows or _COUNTING.match(question)))


def _with_both_sides(excerpts: list[Excerpt], conflict: SourceConflict) -> list[Excerpt]:
    """Put both sides where the first of them stood, so that a disputed value never comes before the preferred one."""
    sides = []
    for side in (conflict.preferred, conflict.other):
        quoted = [excerpt for excerpt in excerpts if excerpt.passage.ref == side.passage.ref]
        sides.append(quoted[0] if quoted else side)
    positions = [position for position, excerpt in enumerate(excerpts) if excerpt in sides]
    if not positions:
        return excerpts
    others = [excerpt for excerpt in excerpts if excerpt not in sides]
    disputed = [replace(side, is_disputed=True) for side in sides]
    return others[: positions[0]] + disputed + others[positions[0] :]
