"""Holding artifacts to the JSON Schemas that users give for their types."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

from factmill.processors.dead_letters import InvalidInput

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

_MAX_ERRORS = 5
_MAX_RULE = 300
_NEED_THE_WHOLE = ("required", "dependentRequired", "minProperties")


def compile_schema(schema: Mapping[str, Any]) -> "Validator":
    """Return a schema's validator.

    Raises ValueError if it is no schema, or refers to one that is not inside it: nothing is ever fetched.
    """
    # jsonschema is slow to load, and most users give no schemas.
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    dialect = validators.validator_for(schema, default=Draft202012Validator)
    registry: Registry[Any] = Registry()
    try:
        dialect.check_schema(dict(schema))
        resolver = registry.resolver_with_root(DRAFT202012.create_resource(schema))
        for reference in _references(schema):
            resolver.lookup(reference)
    except SchemaError as error:
        raise ValueError(f"not a JSON Schema: {error.json_path}: {error.message}") from None
    except Unresolvable:
        raise ValueError(f"$ref {reference!r} is not in the schema; put what it names under $defs") from None
    return dialect(schema, registry=registry, format_checker=dialect.FORMAT_CHECKER)


def check(validator: "Validator", version: bytes) -> None:
    """Raise InvalidInput if a version does not meet the schema.

    A partial artifact is held only to the rules about the fields that it sets.
    """
    artifact = {"metadata": {}} | msgspec.json.decode(version)
    is_partial = artifact.pop("partial", False)
    artifact.pop("row_claim", None)
    errors = (
        error
        for error in validator.iter_errors(artifact)
        if not (is_partial and (error.validator in _NEED_THE_WHOLE or error.instance is None))
    )
    try:
        messages = dict.fromkeys(message for error in islice(errors, _MAX_ERRORS) for message in _messages(error))
    except RecursionError:
        messages = {"the schema refers to itself without end": None}
    if messages:
        raise InvalidInput("schema_mismatch", f"does not meet the schema for {artifact['type']}: {'; '.join(messages)}")


def _messages(error: "ValidationError") -> list[str]:
    path = [str(part) for part in error.absolute_path]
    if error.validator == "required" and isinstance(error.validator_value, list) and isinstance(error.instance, dict):
        missing = [name for name in error.validator_value if name not in error.instance]
        return [f"{'.'.join([*path, name])}: is required" for name in missing]
    return [f"{'.'.join(path) or 'the artifact'}: fails the rule {_rule(error)}"]


def _rule(error: "ValidationError") -> str:
    """Return the rule as the schema writes it. The library's own message would repeat the value that broke it."""
    if error.validator is None:
        return "false, which allows nothing"
    rule = f"{error.validator}: {json.dumps(error.validator_value, ensure_ascii=False, default=str)}"
    if len(rule) > _MAX_RULE:
        return rule[:_MAX_RULE] + "..."
    return rule


def _references(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str):
            yield node["$ref"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _references(child)
