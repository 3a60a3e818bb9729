"""Debezium's change events, with or without their schema. Each row is one artifact."""

import msgspec

from factmill.models.intake_rules import Admission, Limits
from factmill.processors.normalize.decode import decode
from factmill.processors.vendors.drafts import ArtifactDrafts, deletion, draft, known
from factmill.processors.vendors.part import Missing, PayloadPart

SOURCE = "debezium"


def read(event: PayloadPart, admission: Admission) -> ArtifactDrafts | None:
    if event.has("schema", "payload"):
        event = event["payload"]
        if not event or event.has("ts_ms") > event.has("op"):
            # A tombstone, a heartbeat or a change of schema.
            return []
    origin = event["source"]
    if not (event.has("op") and origin.has()):
        return [] if origin.has("connector") else None
    operation = event["op"].needed
    if operation == "m":
        return []
    table = (origin["table"] or origin["collection"]).needed
    if operation == "t":
        raise Missing(f"it truncates {table} without naming the rows; remove them with `factmill delete`")
    row = _row(event["before" if operation == "d" else "after"])
    full_name = ".".join(filter(None, (origin["db"].text, origin["schema"].text, table)))
    row_id = f"{full_name}/{_key(row, table, admission.row_keys.get(full_name) or admission.row_keys.get(table))}"
    # Older connectors give a snapshot the time 0.
    changed = (origin["ts_ms"] if origin["ts_ms"].value else event["ts_ms"]).time
    if operation == "d":
        return [deletion(SOURCE, row_id, changed)]
    return [draft(SOURCE, "row", row_id, row.value, known(project=origin["db"].text, table=table), changed=changed)]


def _row(image: PayloadPart) -> PayloadPart:
    if isinstance(image.value, str):
        # MongoDB's documents come as JSON in a string.
        image = PayloadPart(decode(image.value.encode(), Limits()), image.path)
    if not (image and image.has()):
        raise Missing(f"`{image.path}` does not hold the row; have the database send whole rows")
    return image


def _key(row: PayloadPart, table: str, columns: list[str] | None) -> str:
    """The key is in the Kafka record's key and not in the event, so it is known by its name."""
    if not columns:
        by_name = {name.lower().replace("_", ""): name for name in row.value}
        stem = table.lower().replace("_", "")
        usual = ("id", f"{stem}id", f"{stem.removesuffix('s')}id", "uuid", "key", "pk")
        columns = [by_name[name] for name in usual if name in by_name][:1]
    if not columns:
        raise Missing(f"no column of {table} looks like its key; name that in the setting intake.row_keys")
    return ",".join(_key_part(row[column]) for column in columns)


def _key_part(cell: PayloadPart) -> str:
    if cell and cell.has():
        return cell.name("$oid", "$numberLong") or msgspec.json.encode(cell.value).decode()
    return cell.needed
