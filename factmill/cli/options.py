"""The flags that every command takes, before or after its name, and the settings that they make."""

import functools
import inspect
import tomllib
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factmill.cli import late
from factmill.errors import UsageError

if TYPE_CHECKING:
    from factmill.application.mill import Mill
    from factmill.settings import Settings

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
WaitFlag = Annotated[bool, typer.Option("--wait", help="On Kafka, return only when the workers have processed it.")]
AllScopesFlag = Annotated[bool, typer.Option("--all-scopes", help="Every scope, not just the current one.")]

_flags: ContextVar[dict[str, Any]] = ContextVar("flags")


def _setting(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Settings", show_default=False)


def _remember(
    data: Annotated[Path | None, _setting(metavar="FOLDER", help="The data folder.")] = None,
    broker: Annotated[str | None, _setting(metavar="HOST:PORT", help="Use Kafka at this address.")] = None,
    scope: Annotated[str | None, _setting("--scope", metavar="NAME", help="The tenant to work in.")] = None,
    config: Annotated[Path | None, _setting(metavar="FILE", help="The settings file.")] = None,
    assignments: Annotated[
        list[str] | None, _setting("--set", metavar="NAME=VALUE", help="Any setting, such as dedup.keep_case=true.")
    ] = None,
) -> None:
    flags = _flags.get()
    flags |= by_section(pairs_of("--set", assignments), flags)
    named = {"data": data, "broker": broker, "scope": scope, "config": config}
    flags |= {name: value for name, value in named.items() if value is not None}


def pairs_of(flag: str, given: list[str] | None) -> list[tuple[str, str]]:
    """Return the names and values of a flag that takes NAME=VALUE."""
    pairs = []
    for assignment in given or []:
        name, equals, value = assignment.partition("=")
        if not equals or not name:
            raise UsageError(f"{flag} {assignment}: write NAME=VALUE")
        pairs.append((name, value))
    return pairs


def by_section(pairs: list[tuple[str, str]], under: dict[str, Any]) -> dict[str, Any]:
    """Lay settings with dotted names over others."""
    settings = dict(under)
    for name, value in pairs:
        section, dot, entry = name.strip().partition(".")
        if not dot:
            settings[section] = _value(value)
            continue
        entries = settings.get(section, {})
        if not isinstance(entries, dict):
            raise UsageError(f"{section} is set both as a whole and by its entry {entry}")
        settings[section] = {**entries, entry: _value(value)}
    return settings


def _value(text: str) -> object:
    """Lists and tables are written as in the settings file. Anything else is left for the setting to read."""
    if not text.startswith(("[", "{")):
        return text
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def with_settings(command: Callable[..., None], *, first: bool = False) -> Callable[..., None]:
    """Add the common flags to a command. `first` marks the group, which runs before any command."""
    common = [p.replace(kind=p.KEYWORD_ONLY) for p in inspect.signature(_remember).parameters.values()]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        if first:
            _flags.set({})
        _remember(**{parameter.name: arguments.pop(parameter.name) for parameter in common})
        command(**arguments)

    own = inspect.signature(command)
    run.__signature__ = own.replace(parameters=[*own.parameters.values(), *common])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | {p.name: p.annotation for p in common}
    return run


def load_settings(**overrides: Any) -> "Settings":
    """Lay the command's flags over the variables and the file, and `overrides` over all three, section by section."""
    flags = _flags.get()
    merged = {
        name: {**flags.get(name, {}), **value} if isinstance(value, dict) else value
        for name, value in overrides.items()
    }
    return late.Settings(**flags | merged)


def scope_on_command_line() -> str | None:
    """Return the scope that a flag names. One from a variable or the settings file does not count."""
    scope: str | None = _flags.get().get("scope")
    return scope


def open_mill(**overrides: Any) -> "Mill":
    return late.Mill(load_settings(**overrides))
