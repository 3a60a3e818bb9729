"""The settings that name hooks. Reading them imports the hooks, so a wrong one stops a process as it starts."""

from typing import Annotated, Self

from pydantic import Field, PlainSerializer, PlainValidator, field_validator

from factmill.hooks import Hook, hook_of, import_hook
from factmill.models.fields import Section

EXTRACT_HOOKS = "hooks.extract"
"""This entry of a shape has each extract hook's version by its name. A shape with no hooks lacks the entry."""


def _as_hook(given: object) -> Hook:
    """Take a hook's name, or from a program the function itself."""
    if isinstance(given, Hook):
        return given
    if not callable(given):
        return import_hook(str(given))
    function_name = getattr(given, "__qualname__", type(given).__qualname__)
    return hook_of(given, f"{given.__module__}:{function_name}")


_NamedHook = Annotated[
    Hook,
    PlainValidator(_as_hook, json_schema_input_type=str),
    PlainSerializer(lambda hook: hook.name, return_type=str),
]


class Hooks(Section):
    transform: list[_NamedHook] = Field(
        [], description="Functions, each as `module:function`, that change or drop artifacts before they are stored."
    )
    extract: list[_NamedHook] = Field(
        [], description="Functions, each as `module:function`, that add entities, links and attributes."
    )

    @field_validator("extract")
    @classmethod
    def _check_distinct(cls, hooks: list[Hook]) -> list[Hook]:
        names = [hook.name for hook in hooks]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"{name} is listed twice")
        return hooks


class HookRules(Section):
    hooks: Hooks = Hooks()

    def hook_shape(self) -> dict[str, object]:
        """Return those of these settings that stored state is built on, by name."""
        if not self.hooks.extract:
            return {}
        return {EXTRACT_HOOKS: {hook.name: hook.version for hook in self.hooks.extract}}

    def with_extract_hooks(self, hooks: list[Hook]) -> Self:
        """Return a copy that has these extract hooks in place of its own."""
        return self.model_copy(update={"hooks": self.hooks.model_copy(update={"extract": hooks})})
