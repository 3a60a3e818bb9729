"""Synonyms and acronyms from a file: one comma-separated group per line, or `from => to, to` for one way only."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from factmill.errors import UsageError
from factmill.sources.decoding import numbered_lines
from factmill.text.terms import terms_of

_WEIGHT = 0.8

Phrase = tuple[str, ...]


class Synonyms:
    """The synonyms of one file, by their terms. A line that cannot be read raises UsageError."""

    def __init__(self, path: Path | None = None) -> None:
        self._others: dict[Phrase, set[Phrase]] = {}
        for number, line in numbered_lines(path) if path else []:
            if line.lstrip().startswith("#"):
                continue
            left, arrow, right = line.partition("=>")
            phrases, others = _phrases(left), _phrases(right if arrow else left)
            if not phrases or not others or not (arrow or "," in line):
                raise UsageError(f"{path}:{number}: write `k8s, kubernetes`, or `mr => merge request` for one way only")
            for phrase in phrases:
                self._others.setdefault(phrase, set()).update(others - {phrase})
        self._longest = max(map(len, self._others), default=0)

    def of(self, terms: Sequence[str]) -> Iterator[tuple[str, float]]:
        """Yield the terms to add to a query, with their weights. A spelling weighs the same however long it is."""
        for length in range(1, self._longest + 1):
            for start in range(len(terms) - length + 1):
                for other in sorted(self._others.get(tuple(terms[start : start + length]), ())):
                    yield from ((term, _WEIGHT * length / len(other)) for term in other if term not in terms)


def _phrases(text: str) -> set[Phrase]:
    return {tuple(terms_of(phrase, as_query=True)) for phrase in text.split(",")} - {()}
