"""Time phrases, such as "last week", as periods. Days begin at midnight UTC."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

_DAYS = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
_COUNTS = {"a": 1, "one": 1, "two": 2, "couple of": 2, "three": 3, "few": 3, "four": 4, "five": 5, "six": 6}
_COUNTS |= {"seven": 7, "eight": 8, "nine": 9, "ten": 10, "twelve": 12}
_UNIT = rf"(?P<unit>{'|'.join(_DAYS)})s?"
_COUNT = rf"(?P<count>[0-9]{{1,4}}|{'|'.join(_COUNTS)})"
_LEAD = r"(?:\b(?:in|during|over|within|from|since) )?(?:\bthe )?\b"
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_DAY = timedelta(days=1)

Bounds = tuple[datetime | None, datetime | None]


class Period(NamedTuple):
    since: datetime | None
    until: datetime | None
    rest: str
    """The query without the phrase."""


def _span(found: re.Match[str]) -> timedelta:
    count = (found["count"] or "1").lower()
    return _DAY * _DAYS[found["unit"].lower()] * (_COUNTS.get(count) or int(count))


def _midnight(time: datetime) -> datetime:
    return time.replace(hour=0, minute=0, second=0, microsecond=0)


def _this(found: re.Match[str], now: datetime) -> Bounds:
    today = _midnight(now)
    starts = {
        "week": today - _DAY * today.weekday(),
        "month": today.replace(day=1),
        "quarter": today.replace(month=(today.month - 1) // 3 * 3 + 1, day=1),
        "year": today.replace(month=1, day=1),
    }
    return starts.get(found["unit"].lower(), today), None


def _yesterday(found: re.Match[str], now: datetime) -> Bounds:
    return _midnight(now) - _DAY, None if found[0].lower().startswith("since") else _midnight(now)


def _date(text: str) -> datetime:
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def _dated(found: re.Match[str], now: datetime) -> Bounds:
    day = _date(found["date"])
    bounds = {"since": (day, None), "after": (day + _DAY, None), "before": (None, day), "until": (None, day + _DAY)}
    return bounds[found["word"].lower()]


_BoundsRule = Callable[[re.Match[str], datetime], Bounds]
_PHRASES: dict[str, _BoundsRule] = {
    rf"{_LEAD}(?:last|past) (?:{_COUNT} )?{_UNIT}\b": lambda found, now: (now - _span(found), None),
    rf"\bsince {_COUNT} {_UNIT} ago\b": lambda found, now: (now - _span(found), None),
    rf"{_LEAD}this (?P<unit>week|month|quarter|year|morning)\b": _this,
    rf"{_LEAD}yesterday\b(?:['’]s)?": _yesterday,
    # Not before a noun, as in "Today widget".
    rf"{_LEAD}today(?:['’]s\b|(?=\s*(?:[,.?!]|$)|\s(?:in|on|for|to|by|with)\b))": lambda _, now: (_midnight(now), None),
    rf"\b(?:between|from) (?P<first>{_DATE}) (?:and|to) (?P<last>{_DATE})\b": lambda found, now: (
        _date(found["first"]),
        _date(found["last"]) + _DAY,
    ),
    rf"\b(?P<word>since|after|before|until) (?P<date>{_DATE})\b": _dated,
}
_COMPILED = [(re.compile(pattern, re.I | re.A), read) for pattern, read in _PHRASES.items()]


def find_period(text: str, now: datetime) -> Period:
    for pattern, read in _COMPILED:
        if found := pattern.search(text):
            try:
                since, until = read(found, now)
            except (ValueError, OverflowError):
                continue
            return Period(since, until, f"{text[: found.start()].strip()} {text[found.end() :].strip()}".strip())
    return Period(None, None, text)
