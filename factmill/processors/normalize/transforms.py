"""Runs the user's transform hooks on one artifact, and checks what they return."""

import traceback
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec

from factmill.hooks import Hook, HookFailed
from factmill.processors.messages import to_json

ArtifactFields = dict[str, Any]

_INHERITED = ("scope", "partial")
"""A result that lacks one of these gets its input's. A partial record would otherwise replace the whole artifact."""


def run_transforms(hooks: Sequence[Hook], artifact: ArtifactFields, counts: Counter[str]) -> list[ArtifactFields]:
    """Give the artifact to the first hook, and each result to the next. `counts` gains what they have `dropped`.

    Raises HookFailed, whose message quotes no input.
    """
    artifacts = [artifact]
    for hook in hooks:
        results = [_results(hook, each) for each in artifacts]
        if [] in results:
            counts["dropped"] += results.count([])
        artifacts = list(chain.from_iterable(results))
    return artifacts


def _results(hook: Hook, artifact: ArtifactFields) -> list[ArtifactFields]:
    if artifact.get("deleted") is True:
        # An earlier hook has made this deletion.
        return [artifact]
    artifact.setdefault("metadata", {})
    inherited = {name: artifact[name] for name in _INHERITED if name in artifact}
    returned = _call(hook, artifact)
    if returned is None:
        return []
    results = []
    for each in returned if isinstance(returned, list) else [returned]:
        result = inherited | _as_plain_json(hook, each)
        if result["scope"] != inherited["scope"]:
            raise HookFailed(f"the hook {hook.name} changed the scope, which a transform may not do")
        results.append(result)
    return results


def _call(hook: Hook, artifact: ArtifactFields) -> object:
    try:
        return hook.function(artifact)
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        # The error's message may quote the input, so its line stands in for it.
        raise HookFailed(f"the hook {hook.name} raised {type(error).__name__}{_line_in_hook(error)}") from None


def _line_in_hook(error: BaseException) -> str:
    _, *inside = traceback.walk_tb(error.__traceback__)
    if not inside:
        return ""
    _, line = inside[0]
    return f" at line {line}"


def _as_plain_json(hook: Hook, result: object) -> ArtifactFields:
    """Copy a result. The parts of a split may share their metadata, which the next hook could change in place."""
    if not isinstance(result, dict):
        kind = type(result).__name__
        raise HookFailed(f"the hook {hook.name} must return a dict, a list of dicts or None, but gave the type {kind}")
    try:
        copy: ArtifactFields = msgspec.json.decode(to_json(result))
    except (TypeError, ValueError, RecursionError):
        raise HookFailed(f"the hook {hook.name} returned a value that cannot be written as JSON") from None
    return copy
