"""What a payload or a file becomes, without an engine."""

import json
from pathlib import Path

from factmill.models.rules import Rules
from factmill.processors.dead_letters import InvalidInput
from factmill.processors.normalize.stage import Normalize
from factmill.sources.options import FileOptions
from factmill.sources.paths import Paths
from factmill.sources.stored import FolderNames, StoredVersions


def admitted(payload, **rules):
    found = Normalize(Rules(**rules)).admit(json.dumps(payload).encode(), "default")
    return [json.loads(version) for _, version in found]


def read_file(name, data, rules=None, **hints):
    """Each artifact, or else each refusal as (line, reason, detail)."""
    rules, results = rules or Rules(), []
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    held, names, admit = (
        StoredVersions(lambda source: ()),
        FolderNames(Path("names.json"), "default"),
        Normalize(rules).admit,
    )
    for payload in Paths([name], rules, FileOptions(name="here", **hints), held, names):
        try:
            if payload.error:
                raise payload.error
            results += [json.loads(version) for _, version in admit(payload.data, "default")]
        except InvalidInput as refusal:
            results.append((payload.line, refusal.reason, refusal.detail))
    return results


def refs(harness):
    return sorted(record.ref for record in harness.provenance())
