from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from factmill.retries import parse_retry_after


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        ("0.4", 0.4),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
        ("Sun Nov  6 08:49:37 1994", 0),
        ("", None),
        ("soon", None),
        ("-1", None),
        ("nan", None),
    ],
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert parse_retry_after(header) == seconds


def test_a_date_in_the_future_gives_the_time_until_then():
    header = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)

    assert parse_retry_after(header) == pytest.approx(3600, abs=60)
