"""What `apply` reports back."""

import json
from typing import Any, Literal

from pydantic import Field

from factmill.models.fields import Frozen


class SettingChange(Frozen):
    """A setting, or one entry of a table, that differs from the store's. Null stands for unset."""

    setting: str
    old: Any = None
    new: Any = None

    def __str__(self) -> str:
        return f"{self.setting}: {_shown(self.old)} → {_shown(self.new)}"

    def as_refusal(self, store_name: str) -> str:
        """Say that a store has the old value."""
        return f"{store_name} was built with {self.setting} = {_shown(self.old)}, not {_shown(self.new)}"


class RecordChanges(Frozen):
    """How many records of one kind come, change and go."""

    added: int = 0
    changed: int = 0
    removed: int = 0


class Estimate(Frozen):
    """What the changed settings do to a sample of the artifacts."""

    artifacts: int = Field(description="How many artifacts the store has.")
    sampled: int = Field(description="How many of them were tried. If that is all of them, the counts are exact.")
    records: dict[str, RecordChanges] = Field(description="The counts in the sample, by kind of export.")


LossKind = Literal["missing", "recreated", "cut short", "differs"]


class Loss(Frozen):
    """A topic or a table that has lost records."""

    name: str
    kind: LossKind = Field(description="It `differs` if only its content shows the loss.")
    not_recovered: str | None = Field(description="What a repair cannot bring back, if anything.")


class RepairReport(Frozen):
    """What a repair has found and written, or in a dry run what it would write."""

    lost: list[Loss] = []
    written: dict[str, RecordChanges] = Field({}, description="The records, by topic or table.")
    checked: bool = Field(True, description="It is false if work that waits kept the results from being compared.")
    stops_workers: bool = Field(False, description="Whether the workers exit, and have to be started again.")
    to_create: list[str] = Field([], description="In a dry run that may not create topics, those that are missing.")


class ApplyReport(Frozen):
    """What `apply` has changed, or in a dry run what it would change."""

    changes: list[SettingChange]
    dry_run: bool = False
    done: bool = Field(False, description="Whether everything has been derived under these settings.")
    estimate: Estimate | None = Field(None, description="Only a dry run with changes has one.")
    repair: RepairReport | None = Field(None, description="It is null unless a repair was asked for.")


def _shown(value: object) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)
