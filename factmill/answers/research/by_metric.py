"""Answers about a metric, from its readings: the latest, or a period's lowest, highest, average and trend."""

import re
from collections.abc import Sequence
from dataclasses import replace

from factmill.answers.evidence.protocol import Evidence, FilterValues
from factmill.answers.question.condition_words import ConditionWords, tokens_of
from factmill.answers.question.conditions import Conditions
from factmill.answers.research.brief import Brief, Excerpt
from factmill.answers.research.charts import chart_of_readings
from factmill.answers.research.metric_series import MetricSeries, series_of
from factmill.answers.research.metric_wording import SeriesFinding, finding_on, series_title
from factmill.answers.research.options import ResearchOptions
from factmill.answers.research.set_wording import period_text
from factmill.models.answers import QuestionReading
from factmill.retrieval.artifact_sets import ArtifactSet
from factmill.retrieval.index.readings import METRIC_NAMES
from factmill.text.periods import find_period
from factmill.text.words import terms

_CUES = {
    "lowest": "lowest|minimum|min|low point|bottom|dip|how low",
    "highest": "highest|maximum|max|peak|peaked|spike|how high",
    "range": "worst|best|range",
    "average": "average|avg|mean|typical",
    "trend": "trend|trending|trended|up|down|rising|falling|rise|fall|drop|dropped|dropping|increase|increased"
    "|increasing|decrease|decreased|decreasing|improve|improved|improving|better|worse|change|changed|changing"
    "|over time|developed|evolved|moved|history|doing|stable",
    "count": "how many readings|number of readings",
    "latest": "current|currently|latest|now|newest|most recent|last reading|last value|at the moment",
}
_ASKED_BY_CUE = {cue: asked for asked, cues in _CUES.items() for cue in cues.split("|")}
_ASKING = dict.fromkeys(("value", "reading", "readings", "metric", "figure", "measured", "recorded", "stand", "point"))
_NOT_FOR_A_VALUE = re.compile(
    r"\b(?:why|who|caused?|fix(?:ed)?|should|target|threshold|defined?|calculated|computed|how (?:to|do|can))\b"
)
_QUALIFYING_VERBS = ("write", "read", "update", "create", "log", "queue", "system", "release", "file")
"""Elsewhere these only ask, but "write latency" is another metric than "query latency"."""
_MAX_READINGS = 10_000
_READINGS_FOR_THE_LATEST = 1000
_MAX_METRICS = 3
_MAX_SERIES = 6
_MAX_UNUSED = 2


def brief_by_metric(conditions: Conditions, options: ResearchOptions) -> Brief | None:
    """Answer a question about a metric that has readings of several times. Returns None for any other."""
    if _NOT_FOR_A_VALUE.search(conditions.sentence):
        return None
    period = find_period(conditions.sentence, options.now, include_doubtful=True)
    words = ConditionWords(period.rest)
    names = _take_names(words, options.evidence)
    if not names or (conditions.is_asked_for and conditions.noun in words.rest()):
        return None
    asked = _take_asked(words)
    has_period = bool(period.since or period.until)
    if not asked:
        asked = ["range", "latest"] if has_period else ["latest"]
    bounds = {name: time.isoformat() for name, time in (("since", period.since), ("until", period.until)) if time}
    filters = bounds | dict(options.filters)

    recent = {name: _series(name, options.filters, _READINGS_FOR_THE_LATEST, options.evidence) for name in names}
    recent = {name: series for name, series in recent.items() if any(one.is_over_time for one in series)}
    dimensions = _take_dimensions(words, [one for series in recent.values() for one in series])
    topic, unused = words.topic_and_unused()
    unused = topic + unused
    if not recent or len(unused) > _MAX_UNUSED:
        return None

    findings: list[SeriesFinding] = []
    charts = []
    notes = []
    total = 0
    when = period_text(period.since, period.until)
    for name, series in recent.items():
        if has_period or asked != ["latest"]:
            series = _series(name, filters, _MAX_READINGS, options.evidence)
            if sum(len(one.points) for one in series) == _MAX_READINGS:
                notes.append(f"Only the newest {_MAX_READINGS:,} readings of {name} were read.")
                unused.append(when or "all time")
        series = _chosen(series, dimensions)
        total += sum(len(one.points) for one in series)
        findings += [finding_on(series_title(name, one, series), one, asked, when) for one in series[:_MAX_SERIES]]
        charts += [chart_of_readings(series_title(name, one, series), one.points) for one in series[:_MAX_SERIES]]
        if series[_MAX_SERIES:]:
            notes.append(f"{len(series) - _MAX_SERIES:,} more series of {name} are not shown.")
        if not series:
            notes.append(f"There is no reading of {name} {when}.")
            findings += [finding_on(name, one, ["latest"], "") for one in _chosen(recent[name], dimensions)[:1]]

    reading = QuestionReading(
        kind="metric", filters=filters | dimensions, subject=", ".join(recent), asked=", ".join(asked), unused=unused
    )
    brief = Brief(relevance=1, total=total, filters=filters, reading=reading, series=charts)
    return _with_findings(brief, findings, notes, options.evidence)


def _take_names(words: ConditionWords, evidence: Evidence) -> list[str]:
    """Take the names of the metrics that a question gives in full, or else those that have all of its words."""
    named = evidence.values(METRIC_NAMES, " ".join(words.all))
    names = [name for name in named if not any(set(name.split()) < set(other.split()) for other in named)]
    if not names:
        cues = [span for span, _ in words.find(_ASKED_BY_CUE | _ASKING)]
        wanted = set(terms(" ".join(words.rest()))) - set(terms(" ".join(map(words.text_of, cues))))
        if wanted and (cues or len(wanted) > 1):
            names = [name for name in evidence.values(METRIC_NAMES) if wanted.issubset(terms(name))]
    own = {word for name in names[:_MAX_METRICS] for word in terms(name)}
    taken = {at for at, word in enumerate(words.all) if terms(word) and own.issuperset(terms(word))}
    if any(words.all[at - 1] in _QUALIFYING_VERBS and at - 1 not in taken for at in taken if at):
        return []
    words.left -= taken
    return names[:_MAX_METRICS]


def _take_asked(words: ConditionWords) -> list[str]:
    asked = []
    for span, meaning in words.find(_ASKED_BY_CUE | _ASKING):
        words.drop(span)
        asked.append(meaning)
    # The words for a direction are function words, which are never found as a phrase.
    if words.says({"up", "down", "doing"}):
        asked.append("trend")
    if words.says({"now"}) and asked:
        asked.append("latest")
    return [name for name in _CUES if name in asked]


def _take_dimensions(words: ConditionWords, series: Sequence[MetricSeries]) -> dict[str, list[str]]:
    """Take the values of dimensions that a question names, and the names of the dimensions themselves."""
    chosen: dict[str, list[str]] = {}
    pairs = {(name, value) for one in series for name, value in one.dimensions.items()}
    text = f" {' '.join(words.all)} "
    for name, value in sorted(pairs):
        value_words = tokens_of(value)
        if value_words and f" {' '.join(value_words)} " in text:
            chosen.setdefault(name, []).append(value)
            words.left -= {at for at, word in enumerate(words.all) if word in value_words}
        words.left -= {at for at, word in enumerate(words.all) if word in (name, f"{name}s", "per", "each")}
    return chosen


def _series(name: str, filters: FilterValues, limit: int, evidence: Evidence) -> list[MetricSeries]:
    return series_of(evidence.readings(name, filters, limit))


def _chosen(series: Sequence[MetricSeries], dimensions: dict[str, list[str]]) -> list[MetricSeries]:
    """Keep the series that have the dimensions. One stray value is left out if a series has a reading as new."""
    kept = [one for one in series if all(one.dimensions.get(name) in values for name, values in dimensions.items())]
    running = [one for one in kept if one.is_over_time]

    def is_superseded(stray: MetricSeries) -> bool:
        newer = (one for one in running if one.points[-1].time >= stray.points[-1].time)
        return not stray.dimensions and any(one.unit == stray.unit and one.source != stray.source for one in newer)

    return [one for one in kept if one.is_over_time or not is_superseded(one)]


def _with_findings(brief: Brief, findings: Sequence[SeriesFinding], notes: Sequence[str], evidence: Evidence) -> Brief:
    """Cite each reading that is named. If another source disputes one, the brief is no count, so both are shown."""
    points = {point.ref: point for finding in findings for point in finding.points}
    passages = {one.ref: one for one in evidence.select(ArtifactSet(refs=list(points)), "newest", len(points))}
    excerpts = []
    for ref, point in points.items():
        if ref in passages and passages[ref].units:
            units = passages[ref].units
            number = re.sub(r"[^\d.,]", "", point.written)
            excerpts.append(Excerpt(passages[ref], [max(units, key=lambda unit: number in unit.text)]))
    texts = [finding.text for finding in findings]
    sentences = [*texts, *notes] if brief.total else [*notes, *texts]
    brief = replace(brief, intro=" ".join(sentences), excerpts=excerpts)
    conflicts = [link for ref in points for link in evidence.links(ref) if link.type == "conflicting_facts"]
    if any(link.to in points for link in conflicts):
        # The sentences would state a value that is not the preferred one.
        return replace(brief, intro="", total=None)
    return replace(brief, total=None) if conflicts else brief
