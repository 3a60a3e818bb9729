"""Finds the extract hooks that a manifest puts in force, which may not be those that a process was started with."""

from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from factmill.errors import UsageError
from factmill.hooks import Hook, import_hook
from factmill.models.hook_rules import EXTRACT_HOOKS
from factmill.models.rules import Shape


class HooksInForce(NamedTuple):
    """Every hook in force. One that the process lacks has its name and version, and a function that raises."""

    hooks: list[Hook]
    obstacle: str | None
    """It says which hook the process lacks, if any."""


def hooks_in_force(shape: Shape, own: Sequence[Hook]) -> HooksInForce:
    """Take each hook from the process's own, or else import it."""
    hooks = []
    obstacle = None
    for name, version in shape.get(EXTRACT_HOOKS, {}).items():
        try:
            hooks.append(_find(name, version, own))
        except UsageError as error:
            hooks.append(Hook(name, version, _lacking))
            obstacle = obstacle or (
                f'the rules in force need version "{version}" of the hook {name}, but {error}. '
                "Start this process again with that version installed"
            )
    return HooksInForce(hooks, obstacle)


def is_lacking(hook: Hook) -> bool:
    """Tell whether a hook is in force but could not be found."""
    return hook.function is _lacking


def _find(name: str, version: str, own: Sequence[Hook]) -> Hook:
    for hook in own:
        if (hook.name, hook.version) == (name, version) and not is_lacking(hook):
            return hook
    try:
        imported = import_hook(name)
    except UsageError as error:
        raise UsageError(f"this process does not have it ({error})") from None
    if imported.version != version:
        raise UsageError(f'this process has version "{imported.version}"')
    return imported


def _lacking(artifact: object) -> NoReturn:
    raise AssertionError("a topology that lacks a hook has an obstacle, and must not run")
