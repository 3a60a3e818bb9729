"""CSV and TSV exports of trackers and metrics, as people save them."""

import csv
from collections.abc import Iterator
from itertools import chain, islice

from factmill.models.rules import Rules
from factmill.processors.dead_letters import InvalidInput
from factmill.processors.messages import to_json
from factmill.sources.chunks import Chunks
from factmill.sources.options import FileOptions
from factmill.sources.payload import Payload
from factmill.sources.tables.cells import CellFormats
from factmill.sources.tables.columns import Columns, find_header
from factmill.sources.tables.layouts import TableLayout
from factmill.sources.tables.rows import TableRow, read_lines, read_rows
from factmill.text.dates import Ambiguous

_HEADER_WITHIN = 50
_LOOK_AHEAD = 4 * 2**20


def read_table(chunks: Chunks, name: str, rules: Rules, options: FileOptions) -> Iterator[Payload]:
    """Raises InvalidInput, with the reason `invalid_table` if no line near the top is a header that we know."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * rules.limits.size))
    lines = read_lines(chunks, rules.limits.size)
    top: list[str] = []
    size = 0
    for line in islice(lines, _HEADER_WITHIN):
        top.append(line)
        if (size := size + len(line)) > rules.limits.size:
            break
    if not "".join(top).strip():
        return
    index, delimiter, columns = find_header(top, options.map)
    rows = read_rows(chain(top[index + 1 :], lines), index + 2, delimiter, rules.limits.size)
    formats = CellFormats(rules.intake.date_order, options.decimal, delimiter)
    layout = TableLayout(columns, formats, options, rules.intake, name)
    for row in _learning(rows, columns, formats):
        try:
            if row.error:
                raise row.error
            drafts = layout.drafts(row.cells)
        except InvalidInput as error:
            yield _refused(row, error, layout, name)
        except ValueError as error:
            reason = "ambiguous_value" if isinstance(error, Ambiguous) else "invalid_row"
            yield _refused(row, InvalidInput(reason, str(error)), layout, name)
        else:
            yield from (Payload(to_json(draft), name, row.line) for draft in drafts)


def _refused(row: TableRow, error: InvalidInput, layout: TableLayout, name: str) -> Payload:
    data = row.text.encode(errors="surrogateescape")
    is_restricted = layout.may_be_restricted(row.cells)
    return Payload(data, name, row.line, error, may_name_scope=layout.has_scopes, is_restricted=is_restricted)


def _learning(rows: Iterator[TableRow], columns: Columns, formats: CellFormats) -> Iterator[TableRow]:
    """Hold the first rows back, so that a 25/03/2026 further down can settle a 03/04/2026 at the top."""
    held, size = [], 0
    try:
        for row in rows:
            formats.learn(columns.cells_of(row.cells, "timestamp", "updated"), columns.numbers(row.cells))
            held.append(row)
            if (size := size + len(row.text) + 200) > _LOOK_AHEAD:
                yield from held
                held.clear()
    except InvalidInput:
        yield from held
        raise
    yield from held
