"""Debezium's change events, with or without their schema. Each row is one artifact."""

import msgspec

from factmill.models.intake_rules import Admission, Limits
from factmill.processors.normalize.decode import decode
from factmill.processors.vendors.drafts import ArtifactDrafts, deletion, draft, known
from factmill.processors.vendors.part import Missing, PayloadPart

SOURCE = "debezium"
_DELETE = "d"
_MESSAGE = "m"
_TRUNCATE = "t"


def read(event: PayloadPart, admission: Admission) -> ArtifactDrafts | None:
    """Return the drafts in a payload, or None if it is not Debezium's. Raises Missing."""
    if event.has("schema", "payload"):
        event = event["payload"]
        is_tombstone = not event
        is_heartbeat_or_schema_change = event.has("ts_ms") and not event.has("op")
        if is_tombstone or is_heartbeat_or_schema_change:
            return []
    origin = event["source"]
    if event.has("op") and origin.is_object:
        return _change(event, admission)
    return [] if origin.has("connector") else None


def _change(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    origin = event["source"]
    operation = event["op"].needed
    if operation == _MESSAGE:
        return []
    table = (origin["table"] or origin["collection"]).needed
    if operation == _TRUNCATE:
        raise Missing(f"it truncates {table} without naming the rows; remove them with `factmill delete`")
    row = _row(event["before" if operation == _DELETE else "after"])
    full_name = ".".join(name for name in (origin["db"].text, origin["schema"].text, table) if name)
    key_columns = admission.row_keys.get(full_name) or admission.row_keys.get(table)
    row_id = f"{full_name}/{_key(row, table, key_columns)}"
    # Older connectors give a snapshot the time 0.
    changed = (origin["ts_ms"] if origin["ts_ms"].value else event["ts_ms"]).time
    if operation == _DELETE:
        return [deletion(SOURCE, row_id, changed)]
    return [draft(SOURCE, "row", row_id, row.value, known(project=origin["db"].text, table=table), changed=changed)]


def _row(image: PayloadPart) -> PayloadPart:
    if isinstance(image.value, str):
        # MongoDB's documents come as JSON in a string.
        image = PayloadPart(decode(image.value.encode(), Limits()), image.path)
    if not (image and image.is_object):
        raise Missing(f"`{image.path}` does not hold the row; have the database send whole rows")
    return image


def _key(row: PayloadPart, table: str, columns: list[str] | None) -> str:
    """Return a row's key. The event does not say which columns that is, so without `columns` their names decide."""
    if not columns:
        by_name = {name.lower().replace("_", ""): name for name in row.value}
        stem = table.lower().replace("_", "")
        usual = ("id", f"{stem}id", f"{stem.removesuffix('s')}id", "uuid", "key", "pk")
        columns = [by_name[name] for name in usual if name in by_name][:1]
    if not columns:
        raise Missing(f"no column of {table} looks like its key; name that in the setting intake.row_keys")
    return ",".join(_key_part(row[column]) for column in columns)


def _key_part(cell: PayloadPart) -> str:
    if cell and cell.is_object:
        return cell.name("$oid", "$numberLong") or msgspec.json.encode(cell.value).decode()
    return cell.needed
