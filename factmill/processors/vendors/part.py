"""Reading a payload whose fields may be absent, null or of another type."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from factmill.models.artifact import is_blank
from factmill.text.dates import read_time


class Missing(Exception):
    """A payload lacks something without which it cannot be an artifact."""


class PayloadPart:
    """A value in a payload, with its path. A field that does not exist gives an empty part, which is false."""

    __slots__ = ("path", "value")

    def __init__(self, value: Any, path: str = "") -> None:
        self.value = value
        self.path = path

    def __getitem__(self, name: str) -> "PayloadPart":
        found = self.value.get(name) if isinstance(self.value, dict) else None
        return PayloadPart(found, f"{self.path}.{name}" if self.path else name)

    def __iter__(self) -> Iterator["PayloadPart"]:
        items = self.value if isinstance(self.value, list) else []
        return (PayloadPart(item, f"{self.path}[{index}]") for index, item in enumerate(items))

    def __bool__(self) -> bool:
        return self.value is not False and not is_blank(self.value)

    def has(self, *names: str) -> bool:
        """Tell whether all these fields are there, even if null."""
        return isinstance(self.value, dict) and all(name in self.value for name in names)

    def has_any(self, *names: str) -> bool:
        """Tell whether one of these fields is there, even if null."""
        return any(self.has(name) for name in names)

    @property
    def is_object(self) -> bool:
        return isinstance(self.value, dict)

    @property
    def text(self) -> str | None:
        """A string or a number, trimmed. None if it is blank or anything else."""
        if isinstance(self.value, bool) or not isinstance(self.value, str | int | float):
            return None
        if isinstance(self.value, float) and self.value.is_integer():
            return str(int(self.value))
        return str(self.value).strip() or None

    @property
    def needed(self) -> str:
        """The part's text. Raises Missing if it has none."""
        text = self.text
        if text is None:
            raise Missing(f"`{self.path}` is missing or is not text")
        return text

    @property
    def time(self) -> datetime | None:
        """The part as a time, or None if it is empty. Raises Missing if it is anything else."""
        try:
            return read_time(self.value) if self else None
        except ValueError as error:
            raise Missing(f"`{self.path}`: {error}") from None

    @property
    def pairs(self) -> dict[str, str]:
        """A map's fields that are text."""
        names = self.value if isinstance(self.value, dict) else {}
        return {name: text for name in sorted(names) if (text := self[name].text)}

    def name(self, *fields: str) -> str | None:
        """Return the text of the first of these fields that has any, or else the part's own."""
        for field in fields:
            text = self[field].text
            if text:
                return text
        return self.text

    def names(self, *fields: str) -> list[str]:
        """Return the `name` of each item of a list that has one."""
        return [name for item in self if (name := item.name(*fields))]
