"""Sessions: earlier turns, for follow-ups and for searching. They are never evidence.

A turn lasts only as long as everything that it cites. One that cites nothing is not kept at all, since nothing would
tell when the words of its question had been withdrawn.
"""

import json
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from factmill.answers.evidence.protocol import SourcePassage
from factmill.errors import StorageError
from factmill.models.answers import Turn
from factmill.streams.embedded.database import connect, storage_errors
from factmill.text.bm25 import bm25
from factmill.text.words import terms, words

FORMAT = 1
_POINTS_BACK = re.compile(
    r"\b(it|its|they|them|their|that one|(this|that|those|these)(?=\W*$| (issue|bug|commit|fix)))\b", re.I
)
_ELLIPSIS = re.compile(r"^\W*(?:and|(?:and )?(?:what|how) about)(?: in| for)? (.+?)\W*$", re.IGNORECASE)
_SHAPES = (re.compile(r"\b[A-Z][A-Z0-9]+-\d+\b|\b(?=\d*[a-f])[0-9a-f]{7,40}\b"), re.compile(r"\b\d+(?:\.\d+)+\b"))
_OWN_SUBJECT = 3

Supports = Callable[[Sequence[str]], dict[str, str]]
"""For some refs, the fact that each supports now."""


class Sessions:
    def __init__(self, folder: Path, scope: str, supports: Supports) -> None:
        self._path, self._scope, self._supports = folder / "sessions.db", scope, supports

    def add(self, turn: Turn, keep: int) -> None:
        with self._open() as db:
            db.execute("INSERT INTO turns VALUES (NULL, ?, ?, ?)", (self._scope, turn.session, turn.model_dump_json()))
            mine = "scope = ?1 AND session = ?2"
            newest = f"SELECT number FROM turns WHERE {mine} ORDER BY number DESC LIMIT ?3"
            db.execute(
                f"DELETE FROM turns WHERE {mine} AND number NOT IN ({newest})", (self._scope, turn.session, keep)
            )

    def turns(self, session: str | None = None, query: str = "") -> list[Turn]:
        """Oldest first; or with a query, those that match it, best first. Reading erases what has been withdrawn."""
        if not self._path.exists():
            return []
        with self._open() as db:
            select = "SELECT number, turn FROM turns WHERE scope = ?1 AND (?2 IS NULL OR session = ?2) ORDER BY number"
            kept = {
                number: Turn.model_validate_json(turn) for number, turn in db.execute(select, (self._scope, session))
            }
            now = self._supports([ref for turn in kept.values() for ref in turn.refs])
            gone = [number for number, turn in kept.items() if [now.get(ref) for ref in turn.refs] != turn.fact_ids]
            if gone:
                db.execute("DELETE FROM turns WHERE number IN (SELECT value FROM json_each(?))", (json.dumps(gone),))
        turns = [turn for number, turn in kept.items() if number not in gone]
        if not query:
            return turns
        scores = bm25(terms(query), [terms(f"{turn.query} {turn.answer}") for turn in turns])
        return [turn for score, turn in sorted(zip(scores, turns, strict=True), key=lambda pair: -pair[0]) if score > 0]

    def scopes(self) -> list[str]:
        """All that have turns in the same folder."""
        if not self._path.exists():
            return []
        with self._open() as db:
            return [scope for (scope,) in db.execute("SELECT DISTINCT scope FROM turns")]

    def forget(self, session: str) -> int:
        with self._open() as db:
            return db.execute("DELETE FROM turns WHERE scope = ? AND session = ?", (self._scope, session)).rowcount

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with storage_errors(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with closing(connect(self._path)) as db:
                db.execute("PRAGMA secure_delete = ON")
                if (found := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                    raise StorageError(f"{self._path} has format {found}, which a later factmill wrote")
                if not found:
                    db.execute("CREATE TABLE IF NOT EXISTS turns (number INTEGER PRIMARY KEY, scope, session, turn)")
                    db.execute("CREATE INDEX IF NOT EXISTS by_session ON turns (scope, session)")
                    db.execute(f"PRAGMA user_version = {FORMAT}")
                yield db


def standalone(query: str, history: Sequence[Turn], named: Callable[[str], Sequence[SourcePassage]]) -> str:
    """A follow-up, rewritten so that it can be answered alone. Only questions and refs are read, never answers."""
    if not history:
        return query
    last = history[-1]
    if ellipsis := _ELLIPSIS.match(query):
        for shape in _SHAPES:
            if shape.fullmatch(ellipsis[1]) and shape.search(last.query):
                return shape.sub(ellipsis[1], last.query, count=1)
    has_own_subject = _SHAPES[0].search(query) or len(terms(query)) > _OWN_SUBJECT
    if has_own_subject or not (ellipsis or _POINTS_BACK.search(query) or not terms(query)):
        return query
    if re.search(r"\b(they|them|those|these)\b", query, re.IGNORECASE) or ellipsis:
        subject = None
    else:
        issues = (p.artifact_id for ref in last.refs[:1] for p in named(ref) if p.status)
        subject = key[0] if (key := _SHAPES[0].search(last.query)) else next(issues, None)
    subject = subject or " ".join(word.text for word in words(last.query) if word.is_content)
    return f"{query} ({subject})"
