"""Describes each statement of an answer as data, for a template's appendix."""

import re
from collections.abc import Sequence
from typing import Any

from factmill.answers.evidence.labels import time_of, values_of
from factmill.answers.writing.draft import Statement
from factmill.text.words import Word, words

_CATEGORIES = {
    "cause": re.compile(r"\b(because|caused?|due to|regress\w+)\b", re.IGNORECASE),
    "change": re.compile(r"\b(fix(e[sd])?|revert\w*|add(s|ed)?|remove[sd]?|raise[sd]?|merged?)\b", re.IGNORECASE),
    "problem": re.compile(r"\b(fail\w*|crash\w*|error|leak\w*|times? out|broken|wrong)\b", re.IGNORECASE),
}


def extracted_fact(number: int, statement: Statement, citations: Sequence[int]) -> dict[str, Any]:
    """Return one entry of the template variable `facts`."""
    is_quantitative = any(map(_is_quantity, words(statement.text)))
    time = time_of(statement.passages[0])
    return {
        "id": f"f{number}",
        "statement": statement.text,
        "category": statement.area or _category(statement.text, is_quantitative),
        "confidence": max(passage.confidence for passage in statement.passages),
        "citations": list(citations),
        "entities": _entities(statement),
        "time": time.isoformat().replace("+00:00", "Z") if time else None,
        "is_quantitative": is_quantitative,
    }


def _is_quantity(word: Word) -> bool:
    is_version = word.stem.count(".") > 1
    return word.is_exact and word.stem[0].isdigit() and not is_version


def _category(text: str, is_quantitative: bool) -> str:
    for name, pattern in _CATEGORIES.items():
        if pattern.search(text):
            return name
    if is_quantitative:
        return "measurement"
    return "description"


def _entities(statement: Statement) -> list[str]:
    keys = [passage.artifact_id for passage in statement.passages if passage.status and passage.artifact_id]
    # The first word has a capital whether or not it is a name.
    names = [word.text for word in words(statement.text)[1:] if word.is_capitalized]
    versions = values_of(statement.passages[0], "fix_versions")
    return list(dict.fromkeys(keys + names + versions))
