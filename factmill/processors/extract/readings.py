"""A metric's value, from its fields or from a line such as "Login success rate: 98%"."""

import math
import re
from collections.abc import Iterator
from typing import Any

from factmill.processors.extract.identity import label
from factmill.processors.messages import Version
from factmill.processors.notes import LinkEnd, Reading
from factmill.text.amounts import AMOUNT, amount_of

_MAX_TEXT = 2000
_MAX_LINES = 20
_ENDS_IN_AMOUNT = re.compile(r"[0-9] ?[^ 0-9]{0,21}\s*$")
_LINE = re.compile(
    rf"(?:[-*] )?(?P<name>[^\W\d][\w ./()-]{{0,79}}?)"
    rf"(?: ?[:=] ?| (?:is|was|are|were)(?: now| set to| at)? ){AMOUNT.pattern}\.?"
)
_NOT_A_SERIES = frozenset({"metric", "name", "value", "unit", "author", "url", "title", "description", "message"})


def metric_entity(name: str, dimensions: Any = None) -> str:
    """Such as `metric:error rate`, or `metric:error rate{region=eu}` for one of its series."""
    entity = "metric:" + " ".join(re.findall(r"[^\W_]+", name.lower())).removeprefix("the ")
    if isinstance(dimensions, dict) and dimensions:
        entity += "{" + ",".join(f"{key}={label(dimensions[key]) or ''}" for key in sorted(dimensions))[:500] + "}"
    return entity


def find_readings(version: Version, role: str, text: str, link_end: LinkEnd) -> Iterator[Reading]:
    fields = version.metadata
    if role == "metric" and isinstance(version.content, dict):
        fields = version.content | fields
    name = label(fields.get("metric") or (role == "metric" and (fields.get("name") or fields.get("title"))))
    if name and (value := label(fields.get("value"))):
        written = f"{value} {label(fields.get('unit')) or ''}".strip()
        if amount := AMOUNT.fullmatch(written) or AMOUNT.fullmatch(value):
            unit = amount["unit"] or label(fields.get("unit")) or ""
            yield from _reading(link_end, name, amount, unit, f"{name}: {written}", fields)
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
            yield from _reading(link_end, found["name"], found, found["unit"] or "", found[0], about)


def _reading(
    link_end: LinkEnd, name: str, amount: re.Match[str], unit: str, words: str, fields: dict[str, Any]
) -> Iterator[Reading]:
    value, margin, base_unit = amount_of(amount["number"], (amount["currency"] or "") + unit.lower())
    metric = metric_entity(name, fields.get("dimensions"))
    if math.isfinite(value) and metric != "metric:":
        yield Reading(link_end, metric, value, margin, base_unit, _series(fields), words[:200])


def _series(fields: dict[str, Any]) -> dict[str, str]:
    """Other fields. Readings that differ in one, such as a region, are not of the same thing."""
    flat = dict(fields)
    for group in ("labels", "tags"):
        if isinstance(flat.get(group), dict):
            flat |= flat.pop(group)
    names = sorted(name for name in flat.keys() - _NOT_A_SERIES if isinstance(flat[name], str))
    return {name[:100]: flat[name][:100] for name in names[:_MAX_LINES]}
