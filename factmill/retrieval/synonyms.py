"""Synonyms and acronyms from a file: one comma-separated group per line, or `from => to, to` for one way only."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from factmill.errors import UsageError
from factmill.retrieval.terms import terms_of

_WEIGHT = 0.8

Phrase = tuple[str, ...]


class Synonyms:
    def __init__(self, path: Path | None = None) -> None:
        self._others: dict[Phrase, set[Phrase]] = {}
        for number, line in enumerate(_read(path).splitlines() if path else [], 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            left, arrow, right = line.partition("=>")
            phrases, others = _phrases(left), _phrases(right if arrow else left)
            if not phrases or not others or not (arrow or "," in line):
                raise UsageError(f"{path}:{number}: write `k8s, kubernetes`, or `mr => merge request` for one way only")
            for phrase in phrases:
                self._others.setdefault(phrase, set()).update(others - {phrase})
        self._longest = max(map(len, self._others), default=0)

    def of(self, terms: Sequence[str]) -> Iterator[tuple[str, float]]:
        """The terms to add to a query. A long spelling weighs in all what the matched one does."""
        for length in range(1, self._longest + 1):
            for start in range(len(terms) - length + 1):
                for other in sorted(self._others.get(tuple(terms[start : start + length]), ())):
                    yield from ((term, _WEIGHT * length / len(other)) for term in other if term not in terms)


def _phrases(text: str) -> set[Phrase]:
    return {tuple(terms_of(phrase, as_query=True)) for phrase in text.split(",")} - {()}


def _read(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read the synonyms in {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        if not (guess := from_bytes(data, cp_isolation=["utf_16", "cp1252", "cp1251"]).best()):
            raise UsageError(f"cannot read the synonyms in {path}: save it as UTF-8") from None
        return str(guess)
