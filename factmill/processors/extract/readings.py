"""A metric's value, from its fields or from a line such as "Login success rate: 98%"."""

import math
import re
from collections.abc import Iterator
from typing import Any

from factmill.processors.extract.identity import label
from factmill.processors.messages import Version
from factmill.processors.notes import LinkEnd, Reading

_MAX_TEXT = 2000
_MAX_LINES = 20
_AMOUNT = (
    r"(?P<currency>[$€£])?(?P<number>-?(?:\d{1,3}(?:,\d{3}){1,6}|\d{1,18})(?:\.\d{1,18})?(?:e[-+]?\d\d?)?)"
    r" ?(?P<unit>%|[^\W\d][\w/]{0,19})?"
)
_VALUE = re.compile(_AMOUNT)
_ENDS_IN_AMOUNT = re.compile(r"[0-9] ?[^ 0-9]{0,21}\s*$")
_LINE = re.compile(
    rf"(?:[-*] )?(?P<name>[^\W\d][\w ./()-]{{0,79}}?)"
    rf"(?: ?[:=] ?| (?:is|was|are|were)(?: now| set to| at)? ){_AMOUNT}\.?"
)
_SCALES: dict[str, dict[str, float]] = {
    "%": {"% percent pct": 1},
    "s": {
        "us µs microseconds": 1e-6,
        "ms millisecond milliseconds": 1e-3,
        "s sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hr hour hours": 3600,
        "d day days": 86400,
    },
    "B": {"byte bytes": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20, "gib": 2**30},
    "$": {"$ usd": 1},
    "€": {"€ eur": 1},
}
_UNITS = {
    name: (base, factor) for base, scale in _SCALES.items() for names, factor in scale.items() for name in names.split()
}
_NOT_A_SERIES = frozenset({"metric", "name", "value", "unit", "author", "url", "title", "description", "message"})


def metric_entity(name: str, dimensions: Any = None) -> str:
    """Such as `metric:error rate`, or `metric:error rate{region=eu}` for one of its series."""
    entity = "metric:" + " ".join(re.findall(r"[^\W_]+", name.lower())).removeprefix("the ")
    if isinstance(dimensions, dict) and dimensions:
        entity += "{" + ",".join(f"{key}={label(dimensions[key]) or ''}" for key in sorted(dimensions))[:500] + "}"
    return entity


def find_readings(version: Version, role: str, text: str, party: LinkEnd) -> Iterator[Reading]:
    fields = version.metadata
    if role == "metric" and isinstance(version.content, dict):
        fields = version.content | fields
    name = label(fields.get("metric") or (role == "metric" and (fields.get("name") or fields.get("title"))))
    if name and (value := label(fields.get("value"))):
        written = f"{value} {label(fields.get('unit')) or ''}".strip()
        if amount := _VALUE.fullmatch(written) or _VALUE.fullmatch(value):
            unit = amount["unit"] or label(fields.get("unit")) or ""
            yield from _reading(party, name, amount, unit, f"{name}: {written}", fields)
            return
    # In an issue or a commit, "Timeout: 30 s" is about that issue or commit.
    if role in ("metric", "text") and len(text) <= _MAX_TEXT:
        lines = text.split("\n", _MAX_LINES)[:_MAX_LINES]
    elif len(text) < 120:
        lines = [text]
    else:
        return
    for line in lines:
        found = _LINE.fullmatch(line.strip()) if _ENDS_IN_AMOUNT.search(line) else None
        if found and (len(lines) == 1 or role == "metric" or " " in found["name"]):
            about = fields if role == "metric" else {"project": fields.get("project")}
            yield from _reading(party, found["name"], found, found["unit"] or "", found[0], about)


def _reading(
    party: LinkEnd, name: str, amount: re.Match[str], unit: str, words: str, fields: dict[str, Any]
) -> Iterator[Reading]:
    unit = (amount["currency"] or "") + unit.lower()
    base, factor = _UNITS.get(unit, (unit, 1.0))
    number = amount["number"].replace(",", "")
    digits, _, exponent = number.partition("e")
    margin = 0.5 * 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
    metric = metric_entity(name, fields.get("dimensions"))
    if math.isfinite(value := float(number) * factor) and metric != "metric:":
        yield Reading(party, metric, value, margin * factor, base, _series(fields), words[:200])


def _series(fields: dict[str, Any]) -> dict[str, str]:
    """Other fields. Readings that differ in one, such as a region, are not of the same thing."""
    flat = dict(fields)
    for group in ("labels", "tags"):
        if isinstance(flat.get(group), dict):
            flat |= flat.pop(group)
    names = sorted(name for name in flat.keys() - _NOT_A_SERIES if isinstance(flat[name], str))
    return {name[:100]: flat[name][:100] for name in names[:_MAX_LINES]}
