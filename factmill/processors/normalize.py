"""normalize: decode, validate and re-key, so that producers need not share our partitioner."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from factmill.models.artifact import FIELDS, Artifact
from factmill.models.fields import DEFAULT_SCOPE, check_name, explain, parse_time, split_ref
from factmill.models.rules import Rules
from factmill.processors.dead_letters import Refusal, dead_letter, letter_record
from factmill.processors.decode import check_depth, check_size, decode
from factmill.processors.messages import Arrival, Version, pack, thread_key, to_json
from factmill.processors.step import Record, Step
from factmill.processors.topics import ARRIVALS, DEAD_LETTERS

# Room for the defaults and times that a stored version spells out.
VERSION_SLACK = 1024
_JSON_NAMES = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}
_validate = Artifact.__pydantic_validator__.validate_python

Admitted = tuple[bytes, bytes]
"""An artifact's key, and the JSON of its version."""


class Normalize:
    def __init__(self, rules: Rules) -> None:
        self._limits = rules.limits

    def __call__(self, records: Sequence[Record], step: Step) -> None:
        arrivals = step.outputs[ARRIVALS]
        for record in records:
            try:
                admitted = [_deletion(record)] if record.value is None else self.admit(record.value, DEFAULT_SCOPE)
            except Refusal as refusal:
                original = record.value if record.value is not None else record.key or b""
                letter = dead_letter(refusal, step.origin(record), original, DEFAULT_SCOPE, self._limits.size)
                step.emit(DEAD_LETTERS, *letter_record(letter))
                step.counts["rejected"] += 1
                continue
            origin = (step.topic, step.partition, record.offset)
            for key, version in admitted:
                arrivals.append((thread_key(key), pack(Arrival(version, record.timestamp, origin))))

    def admit(self, raw: bytes, scope: str) -> list[Admitted]:
        """The artifacts in one input, in `scope` unless they name their own. Raises Refusal."""
        value = decode(raw, self._limits)
        if not isinstance(value, dict):
            kind = _JSON_NAMES.get(type(value), "a number")
            raise Refusal("invalid_artifact", f"an artifact is a JSON object, but this is {kind}")
        try:
            return [self._admit_fields(value, scope)]
        except Refusal as refusal:
            with suppress(ValueError):
                refusal.scope = check_name(value["scope"]) if isinstance(value.get("scope"), str) else None
            raise

    def _admit_fields(self, fields: dict[str, Any], scope: str) -> Admitted:
        try:
            artifact: Artifact = _validate(fields)
        except ValidationError as error:
            raise Refusal("invalid_artifact", explain(error)) from None
        if not fields.keys() <= FIELDS:
            # Unknown fields have moved one level down.
            check_depth([artifact.metadata], self._limits)
        version = _version(artifact, scope)
        encoded = to_json(version)
        check_size(len(encoded), self._limits, VERSION_SLACK)
        return version.key, encoded


def _version(artifact: Artifact, scope: str) -> Version:
    given = artifact.__pydantic_fields_set__
    if "scope" in given:
        scope = artifact.scope
    if artifact.deleted:
        return Version(
            artifact.id, artifact.source, scope, updated=artifact.updated or artifact.timestamp, deleted=True
        )
    return Version(
        id=artifact.id,
        source=artifact.source,
        scope=scope,
        type=None if artifact.partial and "type" not in given else artifact.type,
        content=artifact.content,
        timestamp=artifact.timestamp,
        updated=artifact.updated,
        first_arrival=None if artifact.timestamp or artifact.updated else artifact.first_arrival,
        url=artifact.url,
        parent=artifact.parent,
        metadata=artifact.metadata,
        partial=artifact.partial,
    )


def _deletion(record: Record) -> Admitted:
    """A null value deletes the artifact that its key names, as of the record's timestamp."""
    try:
        name = (record.key or b"").decode()
        scope, slash, _ = name.partition(":")[0].partition("/")
        source, artifact_id = split_ref(name[len(scope) + 1 :] if slash else name)
        scope = check_name(scope) if slash else DEFAULT_SCOPE
        time = parse_time(record.timestamp / 1000) if record.timestamp > 0 else None
    except ValueError as error:
        detail = f"a null value deletes what its key names, as <source>:<id> or <scope>/<source>:<id>, but {error}"
        raise Refusal("invalid_deletion", detail) from None
    version = Version(artifact_id, source, scope, updated=time, deleted=True)
    return version.key, to_json(version)
