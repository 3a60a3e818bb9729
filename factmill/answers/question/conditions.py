"""The words of a question that name a kind, status, priority, version, person or period that the data knows."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, Literal

from factmill.answers.evidence.protocol import Evidence
from factmill.retrieval.index.field_values import DOTTED
from factmill.text.lexicon import EXCLUSIONS, FUNCTION_WORDS, PLAIN_WORD, UNSPACED_RUN
from factmill.text.periods import Certainty, find_period
from factmill.text.vocabulary import ABANDONED_STATUSES, DONE_STATUSES, is_unfinished
from factmill.text.words import stem

# A field's value, such as a path or an address, may be several words with marks between them.
_PIECE = f"(?:{PLAIN_WORD}|{UNSPACED_RUN.pattern})"
_TOKEN = re.compile(f"{_PIECE}(?:[./@-]?{_PIECE})*")
_KINDS = {
    "issue": ["ticket", "bug", "task"],
    "merge_request": ["mr", "pr", "pull request"],
    "pull_request": ["mr", "pr", "merge request"],
    "document": ["doc"],
    "new feature": ["feature"],
}
_BEFORE_A_STATE = frozenset({"is", "are", "was", "were", "been", "still", "remain", "remains", "status", "priority"})
_BEFORE_A_STATE |= {"or", "and", "not", "marked", "currently", "now", "got", "yet", "what's"}
_CREATED = frozenset({"reported", "filed", "created", "opened", "raised", "new", "report", "file", "create"})
_FINISHED = frozenset({"fixed", "resolved", "closed", "completed", "finished", "done", "fix", "resolve", "close"})
_UNFINISHED = frozenset({"open", "unresolved", "outstanding", "pending", "unfixed"})
_ASSIGNED = frozenset({"assigned", "assignee", "working", "owns", "own", "owned"}) | _FINISHED
_FILLER = frozenset(
    stem(word)
    for word in """list show give tell find get count number total currently remain right release version ship land
    include change happen new news update activity recent latest newest status priority marked work assign assignee
    report file create raise made make author write went go part contain item thing everything exist summarize
    summarise summary mention overview own component project label tag planned scheduled""".split()  # noqa: SIM905
)


@dataclass
class Conditions:
    allowed: dict[str, list[str]] = field(default_factory=dict)
    excluded: dict[str, list[str]] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None
    clock: Literal["updated", "created", "resolved"] = "updated"
    """Which of an artifact's times the period is about."""
    certainty: Certainty | None = None
    """How sure it is that the period is meant as one."""
    leaves_out_fixed: bool = False
    """It asks for unfinished work, which an issue that is resolved as fixed is not, whatever its status."""
    noun: str = ""
    """What the question calls the things that it asks for, if in the plural."""
    rest: str = ""
    """The words that are no condition, and are not just there to ask."""

    @property
    def is_certain(self) -> bool:
        return self.certainty == "certain"

    @property
    def narrows(self) -> bool:
        return bool(self.allowed.keys() - {"type"} or self.excluded or self.since or self.until)

    def filters(self) -> dict[str, Any]:
        period = {name: time.isoformat() for name in ("since", "until") if (time := getattr(self, name))}
        return {**self.allowed, **period}


class _QuestionWords:
    """A question's words, from which each condition takes its own."""

    def __init__(self, text: str) -> None:
        self.all = _tokens(text)
        self.left = set(range(len(self.all)))
        self.noun_at = -1

    def find(self, phrases: Mapping[str, list[str]]) -> Iterator[tuple[range, list[str]]]:
        """The longest first."""
        for size in range(5, 0, -1):
            for span in (range(start, start + size) for start in range(len(self.all) - size + 1)):
                phrase = " ".join(self.all[span.start : span.stop])
                if phrase in phrases and phrase not in FUNCTION_WORDS - DONE_STATUSES and self.left.issuperset(span):
                    yield span, phrases[phrase]

    def take(self, span: range) -> bool:
        """Whether the span is negated."""
        self.left -= set(span)
        for at in range(span.start - 1, max(span.start - 4, -1), -1):
            if stem(self.all[at]) == "not" or self.all[at] in EXCLUSIONS:
                self.left.discard(at)
                return True
            if stem(self.all[at]) not in FUNCTION_WORDS | _FILLER | {"or"}:
                break
        return False

    def is_a_state(self, span: range) -> bool:
        """In "open issues" and "are open", but not in "fails to open"."""
        before, after = self.all[span.start - 1] if span.start else "", self.all[span.stop : span.stop + 1]
        is_after_noun = span.start == self.noun_at + 1 > 0
        is_placed = 0 <= self.noun_at - span.stop < 4 or after == ["priority"] or is_after_noun
        return is_placed or before in _BEFORE_A_STATE or stem(before or "x") == "not" or not self.rest(span)

    def is_a_release(self, span: range) -> bool:
        """In "fixed in 1.8", but not in "JDK 1.8"."""
        before = self.all[span.start - 1] if span.start else "in"
        return len(span) > 1 or before in FUNCTION_WORDS or stem(before) in _FILLER or before == "sdk"

    def rest(self, but: range = range(0)) -> list[str]:
        left = (self.all[at] for at in sorted(self.left) if at not in but)
        return [word for word in left if stem(word) not in FUNCTION_WORDS and stem(word) not in _FILLER]


def read_conditions(text: str, evidence: Evidence, now: datetime) -> Conditions:
    period = find_period(text, now, include_doubtful=True)
    found = Conditions(since=period.since, until=period.until, certainty=period.certainty)
    question = _QuestionWords(period.rest)
    said, named = set(question.all), partial(evidence.values, named_in=period.rest)

    def take(name: str, phrases: Mapping[str, list[str]], fits: Callable[[range], bool] = bool) -> None:
        for span, values in question.find(phrases):
            if fits(span):
                chosen = found.excluded if question.take(span) else found.allowed
                chosen[name] = list(dict.fromkeys(chosen.get(name, []) + values))

    _take_kind(question, found, evidence)
    take("fix_versions", _versions(named("fix_versions"), question.all), question.is_a_release)
    role = "assignee" if said & _ASSIGNED and found.allowed.get("type") != ["commit"] else "author"
    take(role, _phrases(named(role)))
    take("priority", _phrases(named("priority")), question.is_a_state)
    statuses = evidence.values("status")
    take("status", _statuses(statuses, bool(period.since or period.until)), question.is_a_state)
    denied = found.excluded.pop("status", None)
    if denied is not None:
        found.allowed["status"] = [status for status in found.allowed.get("status", statuses) if status not in denied]
    elif said & {"fixed", "fix"} and "status" in found.allowed:
        found.excluded["resolution"] = [
            value for value in evidence.values("resolution") if value.lower() in ABANDONED_STATUSES
        ]
    if "status" in found.allowed and (said & _UNFINISHED or (denied is not None and said & _FINISHED)):
        found.leaves_out_fixed = DONE_STATUSES.isdisjoint(map(str.lower, found.allowed["status"]))
    if found.noun or found.narrows:
        take("resolution", _phrases(named("resolution")), question.is_a_state)
        fields = ["components", "project", "source"]
        if any(word.startswith(("label", "tag")) for word in said):
            fields.append("labels")
        for name in fields:
            take(name, _phrases(named(name)))
    found.excluded = {name: values for name, values in found.excluded.items() if values}
    found.clock = _clock_of(said)
    found.rest = " ".join(word for word in question.rest() if not (word == "opened" and found.clock == "created"))
    return found


def _clock_of(said: Set[str]) -> Literal["updated", "created", "resolved"]:
    """Return which of an artifact's times a question's period bounds."""
    if said & _CREATED:
        return "created"
    if said & (_FINISHED | {"shipped"}):
        return "resolved"
    return "updated"


def _tokens(text: str) -> list[str]:
    return [token.removesuffix("'s") for token in _TOKEN.findall(text.casefold().replace("’", "'"))]


def _phrases(values: Sequence[str]) -> dict[str, list[str]]:
    phrases: dict[str, list[str]] = {}
    for value in values:
        for spelling in dict.fromkeys(" ".join(_tokens(text)) for text in (value, value.replace("_", " "))):
            phrases.setdefault(spelling, []).append(value)
    return phrases


def _take_kind(question: _QuestionWords, found: Conditions, evidence: Evidence) -> None:
    """A tracker's own kinds, such as Bug, come before ours. "Issue" and "bug" alone may be just words."""
    for name in ("issue_type", "type"):
        kinds = _phrases(evidence.values(name))
        aliases = {alias: values for kind, values in kinds.items() for alias in _KINDS.get(kind, [])}
        plurals = {re.sub("(?<=[^aeiou])y$", "ie", kind) + "s": values for kind, values in (aliases | kinds).items()}
        for span, values in question.find(plurals):
            if not found.noun:
                found.noun, question.noun_at = " ".join(question.all[span.start : span.stop]), span.start
                found.allowed[name] = values
                question.take(span)
        for span, values in question.find(aliases | kinds):
            is_verb = values == ["commit"] and "did" in question.all[: span.start]
            if not found.allowed and (is_verb or {"which", "what"} & set(question.all[: span.start][-2:])):
                found.allowed[name], question.noun_at = values, span.start
                question.take(span)


def _versions(values: Sequence[str], tokens: Sequence[str]) -> dict[str, list[str]]:
    """3.5.0, v3.5.0 and 3.5 all name "Release 3.5.0"."""
    phrases = _phrases(values)
    for token in tokens:
        if DOTTED.fullmatch(number := token.removeprefix("v")):
            for spelling in (number, f"{number}.0", number.removesuffix(".0")):
                if named := [value for value in values if DOTTED.findall(value)[:1] == [spelling]]:
                    phrases.setdefault(token, named)
    return {phrase: named for phrase, named in phrases.items() if not phrase.isdigit() or "release" in tokens}


def _statuses(values: Sequence[str], in_period: bool) -> dict[str, list[str]]:
    """A status that the data has means just that one. Other words, and all words for an event, mean a class."""
    done = [value for value in values if value.lower() in DONE_STATUSES]
    unfinished = [value for value in values if is_unfinished(value)]
    classes = dict.fromkeys(_FINISHED if values else (), done) | dict.fromkeys(
        _UNFINISHED if values else (), unfinished
    )
    if "merged" in map(str.lower, values):
        classes["unmerged"] = [value for value in values if value.lower() != "merged"]
    own = {phrase: named for phrase, named in _phrases(values).items() if phrase not in ("new", "fixed")}
    if "opened" in own:
        own["open"] = own.get("open", []) + own["opened"]
    if in_period:
        own = {phrase: named for phrase, named in own.items() if phrase not in _FINISHED | _CREATED}
    return classes | own
