"""The queries on the catalog.

In the SQL, `f` is a fact, `s` a supporter and `k` the attribute that a query starts from. CROSS JOIN and INDEXED BY fix
SQLite's plan.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from factmill.models.fields import micros, storable
from factmill.models.records import Fact, Provenance, Relationship
from factmill.retrieval.filters import KEY, Filters, folded
from factmill.retrieval.index import texts
from factmill.retrieval.index.catalog import Catalog, listed
from factmill.retrieval.index.links import (
    FROM_STARTS,
    LABEL,
    LINK_COLUMNS,
    TYPE_CODES,
    link_record,
    starts_of,
    type_name,
)
from factmill.text.passages import Passage
from factmill.text.vocabulary import FULL_SHA, SHA_PREFIX

EACH = "(SELECT value FROM json_each(?))"
_MAX_NAMED = 20
_MAX_VALUES = 100_000
_PROBE = 5000
"""A filter's supporters are counted up to this many. One that reaches it is broad."""
END_OF_TIME = 2**62
"""This is later than any supporter, in microseconds, and still fits SQLite's integers."""
FACT_OF = "CROSS JOIN facts f ON f.scope = s.scope AND f.id = s.fact_id"
_FACTS_BY_NUMBER = f"FROM facts f WHERE number IN {EACH}"
_HEAD = """json_array(number, title, passages, (SELECT hex(data) FROM texts WHERE fact = f.number AND part = 0),
    (SELECT above.title FROM supporters s JOIN facts above ON above.scope = s.scope AND above.id = s.fact_id
     WHERE s.scope = f.scope AND s.ref = f.parent))"""
# Links and supporters arrive in any order, so a conflict is listed once both of its sides are here.
_CONFLICTS = f"""
    FROM links INDEXED BY conflicts
    CROSS JOIN supporters a ON a.scope = links.scope AND a.ref = links.start
    CROSS JOIN supporters b ON b.scope = links.scope AND b.ref = links.finish
    WHERE links.scope = ? AND links.type = {TYPE_CODES["conflicting_facts"]}
"""
_NAMING = f"""FROM supporters WHERE scope = ?1 AND ref IN (
    SELECT start FROM links INDEXED BY incoming WHERE scope = ?1 AND finish IN (SELECT value FROM json_each(?2))
    AND type IN ({TYPE_CODES["entity_mentions"]}, {TYPE_CODES["references"]})
    UNION SELECT value FROM json_each(?2))"""
_OF_FIELD = "FROM attributes WHERE scope = ?1 AND name = ?2"
# Each step seeks the next greater value, so the cost follows the number of values and not that of supporters.
_VALUES = f"""FROM (
    WITH RECURSIVE folded(found) AS (
        SELECT '' UNION ALL SELECT (SELECT min(value) {_OF_FIELD} AND value > found) FROM folded WHERE found NOT NULL
        LIMIT {_MAX_VALUES})
    SELECT (SELECT spelt {_OF_FIELD} AND value = found) AS spelt FROM folded WHERE found > '') WHERE spelt NOT NULL"""

JsonRecord = dict[str, Any]


class FactHead(NamedTuple):
    """A fact without its text."""

    number: int
    headline: str
    title: str
    passages: int
    """How many passages it has."""
    record: JsonRecord
    """The published record, without `content` and `body`."""
    parent_title: str | None


class Listed(NamedTuple):
    """A fact in a listing, with the time and the ref of its newest supporter that meets the filters."""

    time: int
    fact_id: str
    number: int
    ref: str


class FarEnd(NamedTuple):
    """What a link leads to, as it is seen from its other end."""

    type: str
    label: str | None
    direction: str
    name: str
    time: int | None
    """The artifact's version time, or None for an entity."""


class CatalogQueries:
    """Reads one scope of the catalog. A fact has a number here, which the keyword and vector indexes use too."""

    def __init__(self, catalog: Catalog, scope: str) -> None:
        self.scope = scope
        self._rows = catalog.rows
        self._gathered = catalog.gathered
        self._catalog = catalog

    def fact(self, fact_id: str) -> Fact | None:
        """Return the whole fact with this id, or None."""
        query = "SELECT data FROM facts CROSS JOIN texts ON fact = number WHERE scope = ? AND id = ? ORDER BY part"
        parts = [part for (part,) in self._rows(query, *self._key(fact_id))]
        if not parts:
            return None
        _, head = texts.head_in(parts[0])
        content, body = texts.text_in(parts)
        return Fact.model_validate(head | {"content": content, "body": body})

    def provenance(self, ref: str) -> Provenance | None:
        """Return an artifact's provenance record, or None."""
        rows = self._rows("SELECT record FROM supporters WHERE scope = ? AND ref = ?", *self._key(ref))
        return Provenance.model_validate(msgspec.json.decode(rows[0][0])) if rows else None

    def supporters(self, fact_id: str, limit: int = 100, offset: int = 0) -> list[Provenance]:
        """Return a fact's earliest supporters."""
        query = "SELECT record FROM supporters WHERE scope = ? AND fact_id = ? ORDER BY time LIMIT ? OFFSET ?"
        return [
            Provenance.model_validate(msgspec.json.decode(row[0]))
            for row in self._rows(query, *self._key(fact_id), limit, offset)
        ]

    def links(self, *refs: str, types: Collection[str] | None = None, limit: int = 200) -> list[Relationship]:
        """Return the links with one of the refs or entities at either end, up to `limit` in each direction."""
        return [Relationship.model_validate(link) for link in self.raw_links(refs, types, limit)]

    def raw_links(self, refs: Sequence[str], types: Collection[str] | None, limit: int) -> list[JsonRecord]:
        """Return what `links` does, as plain JSON records, which is quicker."""
        ends = [storable(ref) for ref in refs]
        codes = TYPE_CODES.values() if types is None else [TYPE_CODES[name] for name in types if name in TYPE_CODES]
        of_types = f"links.type IN ({','.join(map(str, codes))})"
        outgoing = f"SELECT links.* FROM {FROM_STARTS} WHERE +{of_types} LIMIT ?"
        incoming = (
            f"SELECT * FROM links INDEXED BY incoming WHERE scope = ? AND finish IN {EACH} AND {of_types} LIMIT ?"
        )
        rest = f"FROM (SELECT * FROM ({outgoing}) UNION SELECT * FROM ({incoming})) links"
        arguments = listed(starts_of(self.scope, ends)), limit, self.scope, listed(ends), limit
        return [link_record(self.scope, columns) for columns in self._gathered(LINK_COLUMNS, rest, *arguments)]

    def far_ends(self, names: Sequence[str], types: Collection[str]) -> list[FarEnd]:
        """Return the other end of every link that starts or ends at one of these refs or entities."""
        of_types = f"links.type IN ({','.join(str(TYPE_CODES[name]) for name in types)})"
        time = "(SELECT time FROM supporters s WHERE s.scope = links.scope AND s.ref = {0})"
        columns = f"json_array(links.type, {LABEL}, '{{1}}', {{0}}, {time})"
        outgoing = f"FROM {FROM_STARTS} WHERE +{of_types}"
        incoming = f"FROM links INDEXED BY incoming WHERE scope = ? AND finish IN {EACH} AND {of_types}"
        rows = self._gathered(columns.format("finish", "out"), outgoing, listed(starts_of(self.scope, names)))
        rows += self._gathered(columns.format("start", "in"), incoming, self.scope, listed(names))
        return [FarEnd(type_name(code), *rest) for code, *rest in rows]

    def links_between(self, refs: Sequence[str]) -> list[Relationship]:
        """Return the links that have one of the refs at each end."""
        rest = f"FROM {FROM_STARTS} WHERE +finish IN {EACH}"
        starts = listed(starts_of(self.scope, sorted(refs)))
        return self._relationships(self._gathered(LINK_COLUMNS, rest, starts, listed(refs)))

    def conflicts(self, limit: int, offset: int) -> tuple[list[Relationship], int]:
        """Return a page of the conflicts that stand, newest first, and how many there are."""
        [(total,)] = self._rows(f"SELECT count(*) {_CONFLICTS}", self.scope)
        page = f"SELECT {LINK_COLUMNS} {_CONFLICTS} ORDER BY max(a.time, b.time) DESC, links.id LIMIT ? OFFSET ?"
        rows = self._rows(page, self.scope, limit, offset)
        return self._relationships(msgspec.json.decode(columns) for (columns,) in rows), total

    def newest_mentions(self, names: Sequence[str], limit: int) -> tuple[list[str], int]:
        """Return the refs of the newest artifacts that have or mention one of these names, and how many there are."""
        query = f"SELECT ref, count(*) OVER () {_NAMING} ORDER BY time DESC, ref LIMIT ?3"
        rows = self._rows(query, self.scope, listed(list(names)), limit)
        total = rows[0][1] if rows else 0
        return [ref for ref, _ in rows], total

    def values(self, name: str) -> list[str]:
        """Return the values that `source`, `type` or a metadata field has here, as spelt. Each costs two seeks."""
        return self._gathered("spelt", _VALUES, *self._key(name.casefold()))

    def numbers(self, refs: Collection[str]) -> dict[str, int]:
        """Return the number of the fact that each of these artifacts supports."""
        rest = f"FROM supporters s {FACT_OF} WHERE s.scope = ? AND s.ref IN {EACH}"
        return dict(self._gathered("json_array(s.ref, f.number)", rest, self.scope, listed(list(refs))))

    def number(self, fact_id: str) -> int | None:
        """Return the number of the fact with this id, or None."""
        rows = self._rows("SELECT number FROM facts WHERE scope = ? AND id = ?", *self._key(fact_id))
        return rows[0][0] if rows else None

    def numbers_by_id(self, fact_ids: Collection[str]) -> dict[str, int]:
        """Return the numbers of those of these facts that exist."""
        rest = f"FROM facts WHERE scope = ? AND id IN {EACH}"
        return dict(self._gathered("json_array(id, number)", rest, self.scope, listed(list(fact_ids))))

    def refs(self, fact_ids: Collection[str]) -> list[str]:
        """Return the refs of all these facts' supporters."""
        rest = f"FROM supporters INDEXED BY support WHERE scope = ? AND fact_id IN {EACH}"
        return self._gathered("ref", rest, self.scope, listed(list(fact_ids)))

    def children(self, refs: Collection[str]) -> list[int]:
        """Return the facts of the comments on these artifacts."""
        rest = "FROM json_each(?) CROSS JOIN facts f ON f.scope = ? AND f.parent = value"
        return self._gathered("number", rest, listed(list(refs)), self.scope)

    def count(self, filters: Filters, among: Collection[int] | None = None) -> int:
        """Count the supporters that meet the filters: those of all facts, or of the facts in `among`."""
        source, arguments = self._matching_sql(filters, among)
        return int(self._rows(f"SELECT count(DISTINCT s.number) {source}", *arguments)[0][0])

    def heads(self, numbers: Collection[int]) -> dict[int, FactHead]:
        """Return these facts without their text. One that has been withdrawn is left out."""
        heads = {}
        for number, title, passages, part, parent_title in self._gathered(
            _HEAD, _FACTS_BY_NUMBER, listed(list(numbers))
        ):
            headline, record = texts.head_in(bytes.fromhex(part))
            heads[number] = FactHead(number, headline, title, passages, record, parent_title)
        return heads

    def records(self, refs: Collection[str]) -> dict[str, JsonRecord]:
        """Return these artifacts' provenance, as plain JSON records."""
        rest = f"FROM supporters WHERE scope = ? AND ref IN {EACH}"
        return {found["ref"]: found for found in self._gathered("json(record)", rest, self.scope, listed(list(refs)))}

    def terms(self, numbers: Collection[int]) -> dict[int, list[str]]:
        """Return, for each fact, each passage's terms with white space between them."""
        rest = f"FROM passages WHERE fact IN {EACH}"
        terms: dict[int, list[str]] = {}
        for fact, _, text in sorted(self._gathered("json_array(fact, place, terms)", rest, listed(list(numbers)))):
            terms.setdefault(fact, []).append(text)
        return terms

    def passages(self, keys: Collection[tuple[int, int]]) -> dict[tuple[int, int], Passage]:
        """Return passages. A key is a fact's number and the passage's index in that fact."""
        parts = {(fact, place // texts.PASSAGES_PER_PART) for fact, place in keys}
        rest = (
            "FROM json_each(?) CROSS JOIN texts"
            " ON fact = json_extract(value, '$[0]') AND part = json_extract(value, '$[1]')"
        )
        found = {}
        for fact, part, data in self._gathered("json_array(fact, part, hex(data))", rest, listed(list(parts))):
            for place, passage in enumerate(texts.passages_in(bytes.fromhex(data)), part * texts.PASSAGES_PER_PART):
                found[fact, place] = passage
        return {key: found[key] for key in keys if key in found}

    def vectors(self, model: str, numbers: Collection[int] | None = None) -> Iterator[tuple[int, int, bytes]]:
        """Yield each fact's number, dimensions and vector data, for these facts or else for the whole scope."""
        joined = "v.scope = f.scope AND v.fact_id = f.id AND model = ?"
        if numbers is None:
            rest = f"vectors v CROSS JOIN facts f ON {joined} WHERE v.scope = ?"
            chosen = self.scope
        else:
            rest = f"facts f CROSS JOIN vectors v ON {joined} WHERE f.number IN {EACH}"
            chosen = listed(list(numbers))
        with self._catalog.connection() as db:
            yield from db.execute(f"SELECT f.number, dimensions, data FROM {rest}", (model, chosen))

    def named(self, keys: Sequence[str], filters: Filters) -> dict[int, str]:
        """Return the facts of the artifacts that have these ids, refs or starts of SHAs, with each artifact's ref."""
        conditions, arguments = filter_sql(filters)
        rest = (
            f"FROM (SELECT f.number, s.ref, k.value FROM attributes k CROSS JOIN supporters s ON s.number = k.supporter"
            f" {FACT_OF} WHERE k.scope = ? AND k.name = ? AND k.value BETWEEN ? AND ? {conditions}"
            f" LIMIT {_MAX_NAMED})"
        )
        named: dict[int, str] = {}
        for key in map(folded, keys):
            # `g` sorts after every hexadecimal digit, so the range covers each SHA that starts with the key.
            last = key + "g" if SHA_PREFIX.fullmatch(key) else key
            rows = self._gathered("json_array(number, ref, value)", rest, self.scope, KEY, key, last, *arguments)
            for number, ref, value in rows:
                if value == key or FULL_SHA.fullmatch(value):
                    named[number] = ref
        return named

    def passing(self, numbers: Collection[int], filters: Filters) -> dict[int, str]:
        """Return those of the facts that have a supporter that meets the filters, each with the ref of one.

        That is the leader if it meets them, and otherwise the earliest supporter that does.
        """
        conditions, arguments = filter_sql(filters)
        leader = f"SELECT ref FROM supporters s WHERE s.scope = f.scope AND ref = f.leader {conditions}"
        other = (
            f"SELECT ref FROM supporters s INDEXED BY support WHERE s.scope = f.scope AND fact_id = f.id {conditions}"
        )
        row = f"json_array(number, coalesce(({leader} AND fact_id = f.id), ({other} ORDER BY time LIMIT 1)))"
        rows = self._gathered(row, _FACTS_BY_NUMBER, *arguments, *arguments, listed(list(numbers)))
        return {number: ref for number, ref in rows if ref}

    def few_passing(self, filters: Filters, limit: int) -> list[int] | None:
        """Return every fact that meets the filters, or None if there are more than `limit` or no filter is narrow."""
        if not filters.has_period and min(self._probe_filters(filters).values()) == _PROBE:
            return None
        source, arguments = self._matching_sql(filters)
        found = self._gathered("number", f"FROM (SELECT DISTINCT f.number {source} LIMIT {limit + 1})", *arguments)
        return found if len(found) <= limit else None

    def all_passing(self, filters: Filters, among: Collection[int] | None = None) -> list[int]:
        """Return the facts that have a supporter that meets the filters."""
        source, arguments = self._matching_sql(filters, among)
        return self._gathered("DISTINCT f.number", source, *arguments)

    def listing(
        self, filters: Filters, limit: int, after: tuple[int, str] | None, among: Collection[int] | None = None
    ) -> tuple[list[Listed], int]:
        """Return a page of the facts that meet the filters, and how many there are.

        They are ordered by their newest supporter that does. `after` is the time and id of the last page's last fact.
        """
        source, arguments = self._matching_sql(filters, among)
        query = (
            f"WITH found AS MATERIALIZED (SELECT max(s.time) AS time, s.fact_id, f.number, s.ref {source} GROUP BY 3)"
            " SELECT (SELECT count(*) FROM found), (SELECT json_group_array(json_array(time, fact_id, number, ref))"
            " FROM (SELECT * FROM found WHERE (time, fact_id) < (?, ?) ORDER BY time DESC, fact_id DESC LIMIT ?))"
        )
        after_time, after_id = after or (END_OF_TIME, "")
        [(total, page)] = self._rows(query, *arguments, after_time, after_id, limit)
        return sorted((Listed(*row) for row in msgspec.json.decode(page)), reverse=True), total

    def matching(
        self, filters: Filters, limit: int, among: Collection[int] | None = None
    ) -> tuple[list[tuple[int, JsonRecord]], int]:
        """Return the newest supporters that meet the filters, each with its fact's number, and how many there are."""
        source, arguments = self._matching_sql(filters, among)
        rest = f"FROM (SELECT f.number, s.record {source} GROUP BY s.number ORDER BY s.time DESC LIMIT ?)"
        found = self._gathered("json_array(number, json(record))", rest, *arguments, limit)
        if len(found) < limit:
            return found, len(found)
        return found, self.count(filters, among)

    def _matching_sql(self, filters: Filters, among: Collection[int] | None = None) -> tuple[str, list[object]]:
        """Return FROM and WHERE, with their arguments, for the supporters that meet the filters and their facts.

        The query starts from `among`, or else from the rarest attribute, or from the period if no attribute is rare.
        """
        if among is not None:
            conditions, arguments = filter_sql(filters)
            return (
                "FROM facts f CROSS JOIN supporters s INDEXED BY support ON s.scope = f.scope AND s.fact_id = f.id"
                f" WHERE f.number IN {EACH} {conditions}",
                [listed(list(among)), *arguments],
            )
        counts = self._probe_filters(filters)
        rarest = min(counts, key=counts.__getitem__, default=None)
        if rarest is None or (counts[rarest] == _PROBE and filters.has_period):
            conditions, arguments = filter_sql(filters)
            source = f"FROM supporters s INDEXED BY newest {FACT_OF} WHERE s.scope = ? {conditions}"
            return source, [self.scope, *arguments]
        conditions, arguments = filter_sql(filters, except_for=rarest)
        return (
            f"FROM attributes k CROSS JOIN supporters s ON s.number = k.supporter {FACT_OF}"
            f" WHERE k.scope = ? AND k.name = ? AND k.value IN {EACH} {conditions}",
            [self.scope, rarest, listed(filters.allowed[rarest]), *arguments],
        )

    def _probe_filters(self, filters: Filters) -> dict[str, int]:
        """Count the supporters that each filter admits by itself, up to `_PROBE`."""
        probe = (
            f"SELECT count(*) FROM (SELECT 1 FROM attributes WHERE scope = ? AND name = ? AND value IN {EACH} LIMIT ?)"
        )
        return {
            name: self._rows(probe, self.scope, name, listed(values), _PROBE)[0][0]
            for name, values in filters.allowed.items()
        }

    def _relationships(self, rows: Iterable[list[Any]]) -> list[Relationship]:
        return [Relationship.model_validate(link_record(self.scope, columns)) for columns in rows]

    def _key(self, name: str) -> tuple[str, str]:
        return self.scope, storable(name)


def filter_sql(filters: Filters, except_for: str | None = None) -> tuple[str, list[object]]:
    """Return the conditions that the supporter `s` must meet, each starting with AND, and their arguments."""
    conditions = ""
    arguments: list[object] = []
    for comparison, bound in ((">=", filters.since), ("<", filters.until)):
        if bound:
            conditions += f" AND s.time {comparison} ?"
            arguments.append(micros(bound))
    for name, values in filters.allowed.items():
        if name != except_for:
            conditions += (
                " AND EXISTS (SELECT 1 FROM attributes a"
                f" WHERE a.scope = s.scope AND a.name = ? AND a.value IN {EACH} AND a.supporter = s.number)"
            )
            arguments += [name, listed(values)]
    return conditions, arguments
