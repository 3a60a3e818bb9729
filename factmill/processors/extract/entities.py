"""Finds the entities that no artifact is: people, projects, versions, paths, and those that the settings add."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from factmill.models.link_rules import Links
from factmill.processors.extract.identity import MAX_WORDS_LENGTH, label
from factmill.text.vocabulary import word_set

EntityMatch = tuple[str, float, str, str]
"""An entity, the confidence, the rule and the words."""

_MAX_MATCHES = 200
_PATH_REACH = 200
"""How many characters before a file's name are read for the rest of its path."""
_GUESSED_CONFIDENCE = 0.9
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
_ANNOTATIONS = word_set("param return returns override deprecated since see throws test media import all here channel")


def from_metadata(metadata: dict[str, Any], is_comment: bool) -> list[EntityMatch]:
    """Return the entities that an artifact's fields name."""
    found = []
    for field, value in metadata.items():
        # A comment's project is its issue's.
        if field not in _FIELDS or (is_comment and field == "project"):
            continue
        items = value[:_MAX_MATCHES] if isinstance(value, list) else (value,)
        for item in items:
            name = label(item)
            if name:
                found.append(_from_field(field, name))
    return found


@lru_cache(maxsize=4096)
def _from_field(field: str, written: str) -> EntityMatch:
    kind = _FIELDS[field]
    name = written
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
        """Yield the entities that a text names. Each kind is looked for only if the text can have one."""
        if self._patterns:
            yield from self._by_pattern(text)
        if self._entities:
            yield from self._by_name(text)
        if "@" in text:
            yield from _people(_HANDLE, text)
        if "[~" in text:
            yield from _people(_JIRA_HANDLE, text)
        if "/" in text:
            yield from _paths(text)

    def _by_pattern(self, text: str) -> Iterator[EntityMatch]:
        for kind, pattern in self._patterns:
            for match in islice(pattern.finditer(text), _MAX_MATCHES):
                name = label(match[1] if pattern.groups else match[0])
                if name:
                    yield f"{kind}:{name}", 1.0, "links.patterns", match[0][:MAX_WORDS_LENGTH]

    def _by_name(self, text: str) -> Iterator[EntityMatch]:
        for match in islice(self._names.finditer(text), _MAX_MATCHES):
            entity = self._entities.get(match[0].lower())
            if entity:
                yield entity, 1.0, "links.names", match[0]


def _people(handle: re.Pattern[str], text: str) -> Iterator[EntityMatch]:
    for match in islice(handle.finditer(text), _MAX_MATCHES):
        name = match[1].lower()
        if name not in _ANNOTATIONS:
            yield "person:" + name, _GUESSED_CONFIDENCE, "handle", match[0]


def _paths(text: str) -> Iterator[EntityMatch]:
    for match in islice(_PATH_END.finditer(text), _MAX_MATCHES):
        up_to_end = text[max(0, match.start() - _PATH_REACH) : match.end()]
        word = up_to_end.rsplit(maxsplit=1)[-1].lstrip("\"'`([{*<")
        path = _PATH.fullmatch(word)
        if path:
            yield "path:" + path[1], _GUESSED_CONFIDENCE, "path", word
