"""Marks a user's function as a hook, and finds a hook by its name."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

from factmill.errors import UsageError

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_VERSION_ATTRIBUTE = "__factmill_hook_version__"
_NAME = re.compile(r"(?P<module>\w+(?:\.\w+)*):(?P<function>\w+)")


@dataclass(frozen=True)
class Hook:
    """A marked function, under the name that the settings give it."""

    name: str
    version: str
    function: Callable[[Any], Any]


class HookFailed(Exception):
    """A hook raised, or returned something that cannot be used. The message names the hook."""


def hook(*, version: str) -> Callable[[FunctionT], FunctionT]:
    """Mark a function for `hooks.transform` or `hooks.extract`. Change `version` whenever its results change."""
    if not isinstance(version, str) or not version.strip():
        raise UsageError(f'a hook needs its version as text, such as version="1", and not {version!r}')

    def mark(function: FunctionT) -> FunctionT:
        setattr(function, _VERSION_ATTRIBUTE, version)
        return function

    return mark


def hook_of(function: object, name: str) -> Hook:
    """Return a function as a hook. Raises UsageError if it is not marked."""
    version = getattr(function, _VERSION_ATTRIBUTE, None)
    if not callable(function) or not isinstance(version, str):
        raise UsageError(f'{name} is not marked as a hook; put @factmill.hook(version="1") above it')
    return Hook(name, version, function)


def import_hook(name: str) -> Hook:
    """Import the hook that `module:function` names. Raises UsageError, with a message of one line."""
    parts = _NAME.fullmatch(name)
    if not parts:
        raise UsageError(f"{name!r} is not the name of a hook; write module:function, such as acme.rules:redact")
    module_name = parts["module"]
    if module_name.endswith(".__main__"):
        raise UsageError(f"cannot import the hook {name}: importing {module_name} would run a program")
    try:
        function = getattr(import_module(module_name), parts["function"], None)
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot import the hook {name}: {_why_not_imported(module_name, error)}") from None
    if function is None:
        raise UsageError(f"cannot import the hook {name}: {module_name} has no function {parts['function']}")
    return hook_of(function, name)


def _why_not_imported(module_name: str, error: BaseException) -> str:
    is_absent = isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}.")
    if is_absent:
        return f"there is no module {module_name}. Install it, or put its folder in PYTHONPATH"
    message = " ".join(str(error).split())
    return f"{module_name} raised {type(error).__name__}: {message}"
