"""Answers that count a set by a field or by period: which has the most, how many of each, and up or down."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.question.conditions import Conditions
from factmill.answers.question.fields.phrases import label_phrases
from factmill.answers.question.fields.reader import REQUEST_TYPES
from factmill.answers.research.brief import Brief
from factmill.answers.research.charts import chart_of_groups
from factmill.answers.research.options import ResearchOptions
from factmill.answers.research.set_briefs import first_of, set_brief
from factmill.answers.research.set_wording import (
    FIELD_NAMES,
    counted_noun,
    described_set,
    describing_fields,
    in_a_row,
    notes_on,
    period_text,
)
from factmill.retrieval.artifact_sets import PLACEHOLDERS, ArtifactSet, GroupSize, SetCounts
from factmill.text.calendar_spans import CALENDAR_UNITS, CalendarSpan, span_around, span_named

_EXAMPLES = 3
_RANKED = 5
_MAX_GROUPS = 24
_MAX_PERIODS = 2000
_MIN_PERIODS = 3
"""A trend that names no unit is counted in the longest of which it has this many."""
_STAND_INS = {"components": "labels", "issue_type": "labels", "assignee": "author"}
"""A tracker that has no such field is counted by the other. Who is assigned has a stand-in only for an expert."""


def brief_by_group(conditions: Conditions, options: ResearchOptions) -> Brief:
    """Count a set by its group, and show a few of the first group's artifacts."""
    conditions, counts, groups = _counted(conditions, options)
    request = conditions.request
    name = request.group or ""
    described = described_set(conditions, options.filters, counts, has_adjective=True)
    artifacts = conditions.artifacts(options.filters)
    if not counts.total:
        return set_brief("group", conditions, options, [f"There are no {described}."], [], 0)
    field_name = FIELD_NAMES.get(name, name)
    if not groups:
        sentences = [f"No {field_name} is given for any of the {counts.total:,} {described}."]
        return set_brief("group", conditions, options, sentences, _examples(artifacts, options), counts.total)

    if name in CALENDAR_UNITS:
        field_name = f"the {name} in which they were {conditions.clock}"
    if request.counts_groups:
        values = counted_noun(field_name, len(groups))
        sentences = [f"The {counts.total:,} {described} have {len(groups):,} {values}: {_each(groups, name, _RANKED)}."]
    elif request.rank:
        groups = sorted(groups, key=lambda group: group.size, reverse=request.rank == "most")
        sentences = _ranking(groups, request.rank, request.limit, described)
        sentences.append(f"That is by {field_name}, of {counts.total:,} in all.")
    else:
        sentences = [f"There are {counts.total:,} {described}. By {field_name}: {_each(groups, name, request.limit)}."]
    sentences += _meaning_of_open(conditions, counts) + notes_on(conditions)
    leader = groups[-1] if name in CALENDAR_UNITS and not request.rank else groups[0]
    sentences.append(f"The newest for {leader.value}:")
    if name in CALENDAR_UNITS:
        artifacts = _within(artifacts, span_named(leader.value))
    else:
        artifacts = replace(artifacts, any_of=[*artifacts.any_of, {name: [leader.value]}])
    brief = set_brief("group", conditions, options, sentences, _examples(artifacts, options), counts.total)
    is_in_order_of_time = name in CALENDAR_UNITS and not request.rank
    title = f"{described} by {FIELD_NAMES.get(name, name)}"
    return replace(brief, series=[chart_of_groups(title, groups, is_in_order_of_time)])


def brief_by_trend(conditions: Conditions, options: ResearchOptions) -> Brief:
    """Say whether a count went up or down between two periods, and give those in between."""
    if conditions.compared:
        conditions = replace(conditions, since=conditions.compared[0].start, until=conditions.compared[-1].end)
    artifacts = conditions.artifacts(options.filters)
    counts = options.evidence.count(
        artifacts, [*describing_fields(conditions, options.filters), *_units_of(conditions)]
    )
    undated = replace(conditions, since=None, until=None)
    described = described_set(undated, options.filters, counts, has_adjective=True)
    if not counts.total:
        sentence = f"There are no {described} {period_text(conditions.since, conditions.until)}".rstrip()
        return set_brief("trend", conditions, options, [f"{sentence}."], [], 0)

    if conditions.compared:
        sizes = {span: options.evidence.count(_within(artifacts, span)).total for span in conditions.compared}
    else:
        sizes = _sizes_by_period(conditions, counts, options.now)
    spans = list(sizes)
    # A period that is still running would nearly always look like a fall.
    ended = [span for span in spans if span.end <= options.now]
    compared = ended if len(ended) > 1 and not conditions.compared else spans
    first, last = compared[0], compared[-1]
    if not conditions.since and len(compared) > 1:
        first = compared[-2]
    sentences = [_change(f"{described} {conditions.clock}", first, last, sizes)]
    groups = [GroupSize(span.name, size) for span, size in sizes.items()]
    if len(spans) > 2:
        sentences.append(f"By {last.unit}: {_each(groups, last.unit, None)}.")
    if spans[-1].end > options.now:
        sentences.append(f"{spans[-1].name} is not over yet.")
    sentences += [*notes_on(conditions), "The newest:"]
    request = replace(conditions.request, group=last.unit)
    conditions = replace(conditions, request=request, unused=conditions.unused + _ungrouped(conditions))
    brief = set_brief("trend", conditions, options, sentences, _examples(artifacts, options), counts.total)
    return replace(brief, series=[chart_of_groups(f"{described} by {last.unit}", groups, is_in_order_of_time=True)])


def _counted(conditions: Conditions, options: ResearchOptions) -> tuple[Conditions, SetCounts, list[GroupSize]]:
    """Count by the group that was asked for, or else by its stand-in. Returns the conditions that were used."""
    request = conditions.request
    counts, groups = _groups(conditions, options)
    stand_in = _STAND_INS.get(request.group or "")
    if groups or not stand_in or (stand_in == "author" and not request.seeks):
        return conditions, counts, groups
    other = replace(conditions, request=replace(request, group=stand_in))
    if request.seeks:
        # Whoever reported an issue need not know the code, so the authors are those of changes.
        other = _as_changes(other, options)
    other_counts, other_groups = _groups(other, options)
    return (other, other_counts, other_groups) if other_groups else (conditions, counts, groups)


def _as_changes(conditions: Conditions, options: ResearchOptions) -> Conditions:
    """Changes seldom have a label or a component, so its name is sought in their text."""
    allowed = dict(conditions.allowed)
    names = [min(label_phrases(allowed.pop(name)), key=len) for name in ("labels", "components") if name in allowed]
    allowed["type"] = [name for name in options.evidence.values("type") if name in ("commit", *REQUEST_TYPES)]
    return replace(conditions, allowed=allowed, topic=" ".join([*names, conditions.topic]).strip())


def _groups(conditions: Conditions, options: ResearchOptions) -> tuple[SetCounts, list[GroupSize]]:
    name = conditions.request.group or ""
    counts = options.evidence.count(
        conditions.artifacts(options.filters),
        list(dict.fromkeys([*describing_fields(conditions, options.filters), name])),
    )
    groups = [group for group in counts.groups[name] if group.value.lower() not in PLACEHOLDERS]
    named = [value.casefold() for value in conditions.allowed.get(name, [])]
    if name in ("labels", "components", "fix_versions") and named:
        # Every match has the one value that was named, so the others are meant. Several that are named are compared.
        is_compared = conditions.request.compares or name == "fix_versions"
        groups = [group for group in groups if (group.value.casefold() in named) == is_compared]
    return counts, groups


def _meaning_of_open(conditions: Conditions, counts: SetCounts) -> list[str]:
    statuses = sorted(status for status, _ in counts.groups.get("status", ()))
    if conditions.leaves_out_fixed and len(statuses) > 1 and conditions.request.group != "status":
        return [f"Open means the status {in_a_row(statuses)}."]
    return []


def _ranking(groups: Sequence[GroupSize], rank: str, limit: int | None, described: str) -> list[str]:
    shown = groups[: limit or _RANKED]
    tied = [group.value for group in groups if group.size == groups[0].size]
    leaders = tied[: len(shown)]
    if len(tied) > len(leaders):
        leaders.append(f"{len(tied) - len(leaders):,} more")
    if len(tied) > 1:
        sentences = [f"{in_a_row(leaders, 'and')} have the {rank} {described}: {groups[0].size:,} each."]
    else:
        sentences = [f"{tied[0]} has the {rank} {described}: {groups[0].size:,}."]
    others = shown[len(tied) :]
    if others:
        sentences.append("Then " + "; ".join(f"{value}, {size:,}" for value, size in others) + ".")
    return sentences


def _each(groups: Sequence[GroupSize], name: str, limit: int | None) -> str:
    """List the largest groups, or the latest periods."""
    limit = limit or _MAX_GROUPS
    is_by_period = name in CALENDAR_UNITS
    shown = groups[-limit:] if is_by_period else groups[:limit]
    parts = [f"{value}, {size:,}" for value, size in shown]
    if len(shown) < len(groups):
        parts.append(f"and {len(groups) - len(shown):,} {'earlier' if is_by_period else 'smaller'}")
    return "; ".join(parts)


def _examples(artifacts: ArtifactSet, options: ResearchOptions) -> list[SourcePassage]:
    return first_of(artifacts, "newest", min(_EXAMPLES, options.listed), options)


def _within(artifacts: ArtifactSet, span: CalendarSpan) -> ArtifactSet:
    since = max(span.start, artifacts.since or span.start)
    until = min(span.end, artifacts.until or span.end)
    return replace(artifacts, since=since, until=until)


def _units_of(conditions: Conditions) -> Sequence[str]:
    group = conditions.request.group
    if conditions.compared:
        return ()
    return [group] if group in CALENDAR_UNITS else CALENDAR_UNITS


def _ungrouped(conditions: Conditions) -> list[str]:
    """A trend is of one set, so a field to group by goes unused."""
    group = conditions.request.group
    return [FIELD_NAMES.get(group, group)] if group and group not in CALENDAR_UNITS else []


def _sizes_by_period(conditions: Conditions, counts: SetCounts, now: datetime) -> dict[CalendarSpan, int]:
    """Return the size of every period from the first to the last, the empty ones too."""
    units = _units_of(conditions)
    unit = next((unit for unit in units if len(counts.groups[unit]) >= _MIN_PERIODS), units[-1])
    known = {span_named(name): size for name, size in counts.groups[unit]}
    first, last = min(known), max(known)
    if conditions.since:
        first = span_around(conditions.since, unit)
    if conditions.until:
        last = max(last, span_around(min(now, conditions.until - timedelta(microseconds=1)), unit))
    spans = [last]
    while spans[-1] > first and len(spans) < _MAX_PERIODS:
        spans.append(spans[-1].previous)
    is_cut_short = conditions.since and first.start < conditions.since
    if is_cut_short and len(spans) > 2:
        spans.pop()
    return {span: known.get(span, 0) for span in reversed(spans)}


def _change(described: str, first: CalendarSpan, last: CalendarSpan, sizes: dict[CalendarSpan, int]) -> str:
    before, after = sizes[first], sizes[last]
    if first == last:
        return f"There is no trend yet: all {after:,} {described} are from {last.name}."
    if before == after:
        return f"Unchanged: {after:,} {described} in both {first.name} and {last.name}."
    direction, comparative = ("Up", "more") if after > before else ("Down", "fewer")
    percent = round(100 * abs(after - before) / before) if before else 0
    share = f" ({percent:,}%)" if percent else ""
    difference = f"{abs(after - before):,} {comparative}{share}"
    return f"{direction}: {before:,} {described} in {first.name}, and {after:,} in {last.name}, which is {difference}."
