"""Dates and numbers in cells, read in the formats that the rest of the file uses."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

from factmill.models.intake_rules import DateOrder
from factmill.text.dates import Ambiguous, order_shown, read_time

_QUANTITY = re.compile(
    r"(?P<sign>[-+(]?) ?(?P<currency>[$€£¥]?) ?(?P<minus>-?)(?P<digits>[.,]?\d(?:[\d.,]|[ '’](?=\d{3}))*+)"
    r"(?P<power>[eE][-+]?\d{1,3})? ?(?P<unit>(?:[^\W\d]|[%$€£¥°/])[^()]{0,20})?\)?"
)
_READINGS = {
    "point": (re.compile(r"(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?"), str.maketrans("", "", ",")),
    "comma": (re.compile(r"(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?"), str.maketrans(",", ".", ".")),
}
_SERIAL_DAY = re.compile(r"[2-7]\d{4}(?:[.,]\d+)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


class CellFormats:
    def __init__(self, order: DateOrder | None, decimal: str | None, delimiter: str) -> None:
        self._order, self._decimal, self._delimiter = order, decimal, delimiter
        self._orders: set[DateOrder] = set()
        self._decimals: set[str] = set()
        self._leaning: Counter[int] = Counter()

    def learn(self, dates: Iterable[str], numbers: Mapping[int, str]) -> None:
        self._orders.update(filter(None, map(order_shown, dates)))
        for index, text in numbers.items():
            readings = _readings(found) if (found := _quantity_in(text)) else {}
            self._leaning[index] += 1 if readings else -1
            if len(readings) == 1:
                self._decimals.update(readings)

    def is_numeric(self, index: int) -> bool:
        """Whether at least half of a column's cells are numbers."""
        return self._leaning[index] >= 0

    def time(self, text: str) -> datetime:
        """Raises ValueError."""
        if _SERIAL_DAY.fullmatch(text):
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
        return read_time(text, self._order or (next(iter(self._orders)) if len(self._orders) == 1 else None))

    def quantity(self, text: str) -> tuple[float, str | None]:
        """A number, and the unit that is written with it. Raises ValueError."""
        found = _quantity_in(text)
        readings = _readings(found) if found else {}
        if self._decimal:
            readings = {mark: value for mark, value in readings.items() if mark == self._decimal}
        if not found or not readings:
            raise ValueError(
                f"{text[:60]!r} is not a number" + (f" with a decimal {self._decimal}" * bool(self._decimal))
            )
        if len(set(readings.values())) > 1:
            # Where the decimal mark is a comma, spreadsheets separate cells with semicolons.
            usual = {"point"} if self._delimiter != ";" and "." in text else set()
            if len(marks := self._decimals or usual) != 1:
                choice = " or ".join(f"{value} (--decimal {mark})" for mark, value in readings.items())
                raise Ambiguous(f"{text!r} could be {choice}; say which")
            readings = {mark: readings[mark] for mark in marks}
        return next(iter(readings.values())), found["unit"] or found["currency"] or None


def _quantity_in(text: str) -> re.Match[str] | None:
    text = " ".join(unicodedata.normalize("NFKC", text).replace("\u2212", "-").split())
    return _QUANTITY.fullmatch(text) if len(text) < 80 else None


def _readings(found: re.Match[str]) -> dict[str, float]:
    """The number's value under each decimal mark that it could have."""
    digits = re.sub("[ '’]", "", found["digits"])
    sign = -1 if found["sign"] in ("-", "(") or found["minus"] else 1
    plain = {
        mark: digits.translate(table) + (found["power"] or "")
        for mark, (shape, table) in _READINGS.items()
        if shape.fullmatch(digits)
    }
    values = {mark: sign * (int(text) if text.isdigit() else float(text)) for mark, text in plain.items()}
    return {mark: value for mark, value in values.items() if math.isfinite(value)}
