"""Entities that no artifact is: people, projects, versions and paths, and those that the settings add."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from factmill.models.link_rules import Links
from factmill.processors.extract.identity import label

EntityMatch = tuple[str, float, str, str]
"""An entity, the confidence, the rule and the words."""

_MAX_MATCHES = 200
_FIELDS = {
    "author": "person",
    "assignee": "person",
    "assignees": "person",
    "project": "project",
    "fix_versions": "version",
    "components": "component",
    "path": "path",
}
# Each starts with a literal, which the regular expression engine finds quickly.
_HANDLE = re.compile(r"@(?<![\w.@/`]@)([A-Za-z][\w-]{0,38}(?:\.\w[\w-]{0,38})?)(?![\w(/@-])")
_JIRA_HANDLE = re.compile(r"\[~(?:accountid:)?([\w.@:-]{1,128})\]")
_PATH_END = re.compile(r"/[\w.-]{0,80}\w\.[A-Za-z][A-Za-z0-9]{0,5}(?![\w/-]|\.\w)")
_PATH = re.compile(r"(?:\.{0,2}/)?((?:\.?[\w-]+(?:\.\d+)*/)+[\w.-]+)")
_ANNOTATIONS = frozenset(
    "param return returns override deprecated since see throws test media import all here channel".split()  # noqa: SIM905
)


def from_metadata(metadata: dict[str, Any], is_comment: bool) -> list[EntityMatch]:
    found = []
    for field, value in metadata.items():
        # A comment's project is its issue's.
        if field in _FIELDS and not (is_comment and field == "project"):
            for item in value[:_MAX_MATCHES] if isinstance(value, list) else (value,):
                if name := label(item):
                    found.append(_from_field(field, name))
    return found


@lru_cache(maxsize=4096)
def _from_field(field: str, written: str) -> EntityMatch:
    kind, name = _FIELDS[field], written
    if kind == "version":
        name = re.sub(r"(?i)^(?:release |version |v)(?=\d)", "", written)
    elif kind == "person":
        name = written.lower()
    return f"{kind}:{name}", 1.0, "metadata." + field, written


class Gazetteer:
    """Finds entities in prose."""

    def __init__(self, settings: Links) -> None:
        self._patterns = [(kind, re.compile(pattern)) for kind, pattern in sorted(settings.patterns.items())]
        self._entities = {
            name.strip().lower(): entity for entity, names in sorted(settings.names.items()) for name in names
        }
        longest_first = sorted(self._entities, key=lambda name: (-len(name), name))
        self._names = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)", re.IGNORECASE)

    def find(self, text: str) -> Iterator[EntityMatch]:
        for kind, pattern in self._patterns:
            for match in islice(pattern.finditer(text), _MAX_MATCHES):
                if name := label(match[1] if pattern.groups else match[0]):
                    yield f"{kind}:{name}", 1.0, "links.patterns", match[0][:200]
        if self._entities:
            for match in islice(self._names.finditer(text), _MAX_MATCHES):
                if entity := self._entities.get(match[0].lower()):
                    yield entity, 1.0, "links.names", match[0]
        for mark, handle in (("@", _HANDLE), ("[~", _JIRA_HANDLE)):
            if mark in text:
                for match in islice(handle.finditer(text), _MAX_MATCHES):
                    if (name := match[1].lower()) not in _ANNOTATIONS:
                        yield "person:" + name, 0.9, "handle", match[0]
        if "/" in text:
            for match in islice(_PATH_END.finditer(text), _MAX_MATCHES):
                word = text[max(0, match.start() - 200) : match.end()].rsplit(maxsplit=1)[-1].lstrip("\"'`([{*<")
                if path := _PATH.fullmatch(word):
                    yield "path:" + path[1], 0.9, "path", word
