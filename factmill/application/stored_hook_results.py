"""Stands in for an extract hook that is in force but can no longer be imported, so that a dry run can compare with it.

The store holds what the hook has said: its links name it in their evidence, and the views have the attributes.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from factmill.hooks import Hook
from factmill.models.artifact import Artifact
from factmill.models.records import Knowledge, Relationship
from factmill.processors.extract.hooks import rule_of
from factmill.processors.topics import KNOWLEDGE, RELATIONSHIPS
from factmill.streams.engine import Engine
from factmill.streams.hooks_in_force import is_lacking
from factmill.streams.topology import Topology, build_topology


def with_stored_results(topology: Topology, engine: Engine, keys: Collection[bytes]) -> Topology:
    """Return a topology in which each lacking hook says what is stored, for the artifacts with these keys."""
    hooks = topology.rules.hooks.extract
    if not any(map(is_lacking, hooks)):
        return topology
    attributes = _stored_attributes(engine, keys)
    usable = [_from_store(hook, engine, keys, attributes) if is_lacking(hook) else hook for hook in hooks]
    return build_topology(topology.rules.with_extract_hooks(usable), topology.embedders)


def _from_store(hook: Hook, engine: Engine, keys: Collection[bytes], attributes: dict[bytes, dict[str, Any]]) -> Hook:
    entities = defaultdict[bytes, list[str]](list)
    links = defaultdict[bytes, list[dict[str, Any]]](list)
    rule = rule_of(hook)
    # Few records are the hook's, so the others are spared the parsing.
    candidates = (value for _, value in engine.current(RELATIONSHIPS) if rule.encode() in value)
    for link in map(Relationship.model_validate_json, candidates):
        key = _key(link.scope, link.from_)
        if link.evidence.rule != rule or key not in keys:
            continue
        if link.type == "references":
            links[key].append({"label": link.label, "to": link.to})
        else:
            entities[key].append(link.to)

    def stored_result(artifact: Artifact) -> dict[str, Any]:
        key = _key(artifact.scope, artifact.ref)
        return {"entities": entities[key], "links": links[key], "attributes": attributes.get(key, {})}

    return replace(hook, function=stored_result)


def _stored_attributes(engine: Engine, keys: Collection[bytes]) -> dict[bytes, dict[str, Any]]:
    attributes = {}
    candidates = (value for _, value in engine.current(KNOWLEDGE) if b'"attributes"' in value)
    for record in map(Knowledge.model_validate_json, candidates):
        if record.view and record.view.ref:
            key = _key(record.scope, record.view.ref)
            if key in keys:
                attributes[key] = record.view.attributes
    return attributes


def _key(scope: str, ref: str) -> bytes:
    return f"{scope}/{ref}".encode()
