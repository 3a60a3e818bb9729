"""Amounts such as "98%" or "1.5 s", and the rule for whether two of them disagree.

The link stage's stored readings and conflicts are built on this, so the patterns, the units and the rule are frozen.
"""

import re
from typing import NamedTuple, Protocol

AMOUNT = re.compile(
    r"(?P<currency>[$€£])?(?P<number>-?(?:\d{1,3}(?:,\d{3}){1,6}|\d{1,18})(?:\.\d{1,18})?(?:e[-+]?\d\d?)?)"
    r" ?(?P<unit>%|[^\W\d][\w/]{0,19})?"
)
_SIGN_BEFORE = re.compile(r"[$€£]?(?:(?<!\w)-)?\Z")
_MORE_DIGITS = re.compile(r"[.,]?\d")
_ROUNDING_SLACK = 1.000001
_SCALES: dict[str, dict[str, float]] = {
    "%": {"% percent pct": 1},
    "s": {
        "us µs microseconds": 1e-6,
        "ms millisecond milliseconds": 1e-3,
        "s sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hr hour hours": 3600,
        "d day days": 86400,
    },
    "B": {"byte bytes": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20, "gib": 2**30},
    "$": {"$ usd": 1},
    "€": {"€ eur": 1},
}
UNITS = {
    name: (base, factor) for base, scale in _SCALES.items() for names, factor in scale.items() for name in names.split()
}
"""For each name of a unit, its base unit and how many of those it is."""


class Measured(Protocol):
    """An amount, or a record that holds one."""

    @property
    def value(self) -> float: ...

    @property
    def margin(self) -> float: ...

    @property
    def unit(self) -> str: ...


class Amount(NamedTuple):
    """A value in the base of its unit."""

    value: float
    margin: float
    """Half of the last digit that was written."""
    unit: str


def amount_of(number: str, unit: str) -> Amount:
    """Convert a number as it was written. A unit that is not known stays as it is."""
    base, factor = UNITS.get(unit, (unit, 1.0))
    number = number.replace(",", "")
    digits, _, exponent = number.partition("e")
    decimals = len(digits.partition(".")[2])
    margin = 0.5 * 10.0 ** (int(exponent or 0) - decimals)
    return Amount(float(number) * factor, margin * factor, base)


def amount_at(text: str, first_digit: int) -> Amount | None:
    """Read the amount whose digits start at an offset in a sentence. A version such as 4.2.1 is none."""
    sign = _SIGN_BEFORE.search(text, max(0, first_digit - 2), first_digit)
    found = AMOUNT.match(text, sign.start() if sign else first_digit)
    if not found or _MORE_DIGITS.match(text, found.end("number")):
        return None
    unit = (found["unit"] or "").lower()
    if unit not in UNITS and found.start("unit") > found.end("number"):
        # It is just the sentence's next word.
        unit = ""
    return amount_of(found["number"], (found["currency"] or "") + unit)


def amounts_disagree(one: Measured, other: Measured) -> bool:
    """Return whether two amounts in one unit differ by more than rounding explains. So 98% and 98.2% agree."""
    return one.unit == other.unit and abs(one.value - other.value) > max(one.margin, other.margin) * _ROUNDING_SLACK
