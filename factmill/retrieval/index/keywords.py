"""A scope's keyword index. Terms arrive ready-made, and queries are built by hand, never parsed."""

import hashlib
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import tantivy
from tantivy import Occur, Query

_PASSAGES_PER_BLOCK = 4
"""A fact is scored whole, which ranks best, unless it is so long that its words would be far apart."""
_WRITER_HEAP = 64 * 2**20


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_unsigned_field("fact", indexed=True, fast=True)
    for name in ("text", "title", "parent"):
        builder.add_text_field(name, tokenizer_name="whitespace", index_option="freq")
    return builder.build()


_SCHEMA = _schema()


def file_name(*names: str) -> str:
    return hashlib.md5("\0".join(names).encode(), usedforsecurity=False).hexdigest()


def _fact_query(facts: Collection[int]) -> Query:
    return Query.term_set_query(_SCHEMA, "fact", list(facts))


class KeywordWriter:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._writer = tantivy.Index(_SCHEMA, str(folder)).writer(_WRITER_HEAP, 1)

    def remove(self, facts: Collection[int]) -> None:
        self._writer.delete_documents_by_query(_fact_query(facts))

    def clear(self) -> None:
        self._writer.delete_all_documents()

    def add(self, fact: int, passages: Sequence[str], title: str, parent: str) -> None:
        """Each argument but the first is terms with spaces between them."""
        for start in range(0, len(passages), _PASSAGES_PER_BLOCK):
            first, *rest = passages[start : start + _PASSAGES_PER_BLOCK]
            document = tantivy.Document()
            document.add_unsigned("fact", fact)
            document.add_text("text", " ".join([first, *(terms.rpartition("\n")[2] for terms in rest)]))
            document.add_text("title", title)
            document.add_text("parent", parent)
            self._writer.add_document(document)

    def commit(self) -> None:
        self._writer.commit()

    def close(self) -> None:
        self._writer.wait_merging_threads()


class Keywords:
    """Finds nothing until the scope's first commit."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._index: tantivy.Index | None = None
        self._searcher: tantivy.Searcher | None = None
        self._idfs: dict[str, float] = {}

    def reload(self) -> None:
        if self._index is None:
            if not (self._folder / "meta.json").exists():
                return
            self._index = tantivy.Index.open(str(self._folder))
            self._index.config_reader("manual")
        self._index.reload()
        self._searcher, self._idfs = self._index.searcher(), {}

    @property
    def size(self) -> int:
        """In blocks, of which most facts have one."""
        return self._searcher.num_docs if self._searcher else 0

    @property
    def is_empty(self) -> bool:
        return not self.size

    def idf(self, terms: Iterable[str]) -> dict[str, float]:
        """BM25's, which is always above zero, and highest for a term that no fact has."""
        searcher, known = self._searcher, self._idfs if len(self._idfs) < 100_000 else {}
        count, idfs = searcher.num_docs if searcher else 0, {}
        for term in terms:
            if term not in known:
                having = min(count, searcher.doc_freq("text", term)) if searcher else 0
                known[term] = math.log(1 + (count - having + 0.5) / (having + 0.5))
            idfs[term] = known[term]
        return idfs

    def having(self, terms: Collection[str], among: Collection[int] | None = None) -> set[int]:
        """The facts whose text has every term. It goes term by term, since a long fact is several blocks."""
        idf, found = self.idf(terms), among
        for term in sorted(idf, key=idf.__getitem__, reverse=True):
            most = len(found) if found is not None else self._searcher and self._searcher.doc_freq("text", term)
            found = self.search({term: 1}, {"text": 1}, most, found) if most else ()
        return set(found or ())

    def search(
        self, terms: Mapping[str, float], fields: Mapping[str, float], limit: int, among: Collection[int] | None = None
    ) -> dict[int, float]:
        """The best facts and their BM25 scores, best first. Fewer than `limit` only if no others match."""
        searcher = self._searcher
        clauses = [
            (Occur.Should, Query.boost_query(Query.term_query(_SCHEMA, field, term, "freq"), weight * boost))
            for term, weight in terms.items()
            for field, boost in fields.items()
            if boost
        ]
        if not searcher or not clauses:
            return {}
        query = Query.boolean_query(clauses)
        if among is not None:
            only = Query.const_score_query(_fact_query(among), 0.0)
            query = Query.boolean_query([(Occur.Must, query), (Occur.Must, only)])
        blocks = limit + limit // 4
        while True:
            hits = searcher.search(query, blocks, count=False).hits
            facts = searcher.fast_field_values("fact", [address for _, address in hits])
            best: dict[int, float] = {}
            for fact, (score, _) in zip(facts, hits, strict=True):
                best.setdefault(int(fact or 0), score)
                if len(best) == limit:
                    return best
            if len(hits) < blocks:
                return best
            blocks *= 4
