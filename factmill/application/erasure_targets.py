"""What an erasure is of, and how a dead letter or a log's record is known to hold some of it."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from factmill.models.fields import check_id, check_source
from factmill.models.intake_rules import Admission
from factmill.models.records import DeadLetter
from factmill.processors.dead_letters import InvalidInput
from factmill.processors.messages import COMMENT_MARK
from factmill.processors.normalize.lenient import parse_leniently
from factmill.processors.vendors import translate
from factmill.processors.vendors.restricted import without_times
from factmill.text.quotations import Phrases

_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_MIN_SENTENCE_LETTERS = 20
_MIN_TEXT_LETTERS = 12
_MIN_DISTINCTIVE_ID = 4


class ErasureTarget:
    """Some artifacts of a scope with their comments, or all of the scope if there are no refs.

    `contents` are those of their current versions.
    """

    def __init__(self, scope: str, refs: Collection[str], contents: Iterable[Any], admission: Admission) -> None:
        self.scope = scope
        self.is_everything = not refs
        self._refs = set(refs)
        self._admission = admission
        strings = [list(_strings_in(content)) for content in contents]
        sentences = (part for own in strings for string in own for part in _SENTENCE_END.split(string))
        self._sentences = Phrases(sentences, _MIN_SENTENCE_LETTERS)
        self._main_texts = Phrases((max(own, key=len, default="") for own in strings), _MIN_TEXT_LETTERS)

    def covers(self, ref: str) -> bool:
        return self.is_everything or covers(self._refs, ref)

    def is_quoted_in(self, text: str) -> bool:
        """Tell whether a text of the scope repeats a sentence of an artifact, or its longest field."""
        return self.is_everything or self._sentences.occur_in(text) or self._main_texts.occur_in(text)

    def is_in_letter(self, letter: DeadLetter) -> bool:
        """Tell whether a dead letter is a version of one of the artifacts, or may be."""
        if letter.scope != self.scope and letter.scope_known:
            return False
        payload = letter.original.decode(errors="replace")
        if self.is_everything:
            names_scope = re.search(rf'"scope"\s*:\s*"{re.escape(self.scope)}"', payload)
            return letter.scope == self.scope or bool(names_scope)
        own_refs = self.refs_of(letter)
        if own_refs:
            # Artifacts that were written from one template share sentences, so one of those proves nothing.
            return any(map(self.covers, own_refs)) or self._main_texts.occur_in(payload)
        text = f"{payload}\n{letter.key or ''}\n{letter.origin.file or ''}\n{letter.detail}"
        return any(_names(text, ref) for ref in self._refs) or self.is_quoted_in(text)

    def refs_of(self, letter: DeadLetter) -> list[str]:
        """Return the refs of the artifacts in a dead letter. The list is empty if they cannot be read."""
        if letter.stage not in (None, "normalize"):
            return []
        value = parse_leniently(letter.original, without_times)
        records = value if isinstance(value, list) else [value]
        with suppress(InvalidInput, RecursionError, UnicodeError):
            records = translate(value, self._admission) or records
        try:
            return [f"{check_source(record['source'])}:{check_id(record['id'])}" for record in records]
        except (AttributeError, KeyError, TypeError, ValueError):
            return []


def covers(refs: Collection[str], ref: str) -> bool:
    """Tell whether a ref is among some, or is that of a comment on one of them."""
    return ref in refs or ref.partition(COMMENT_MARK)[0] in refs


def _names(text: str, ref: str) -> bool:
    """Tell whether a text has an artifact's id. A number or a short id counts only in a ref, or as a field `id`."""
    artifact_id = ref.partition(":")[2]
    pattern = re.escape(artifact_id)
    if len(artifact_id) < _MIN_DISTINCTIVE_ID or artifact_id.isdigit():
        pattern = rf'(?:{re.escape(ref)}|"id"\s*:\s*"?{pattern})'
    return bool(re.search(rf"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])", text))


def _strings_in(content: Any) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, dict):
        yield from _strings_in(list(content.values()))
    elif isinstance(content, list):
        for item in content:
            yield from _strings_in(item)
