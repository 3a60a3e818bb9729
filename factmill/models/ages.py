"""An age, such as `30d`, as the setting `retention` gives it."""

import re
from typing import Annotated

from pydantic import AfterValidator

# There is no `m`, since someone who meant months would lose their data within minutes.
_UNIT_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}
_AGE = re.compile(rf"([1-9][0-9]{{0,5}})({'|'.join(_UNIT_SECONDS)})")


def milliseconds_in(age: str) -> int:
    """Return the length of an age. Raises ValueError if it is not one."""
    match = _AGE.fullmatch(age)
    if not match:
        units = ", ".join(_UNIT_SECONDS)
        raise ValueError(f"{age!r} is not an age; write a whole number above 0 and one of {units}, such as 30d")
    return int(match[1]) * _UNIT_SECONDS[match[2]] * 1000


def _checked(age: str) -> str:
    milliseconds_in(age)
    return age


Age = Annotated[str, AfterValidator(_checked)]
