import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from dagship.config import times


@pytest.mark.parametrize(
    "text", ["5400", "90m", "90 min", "1h 30m", "1h30m", "1.5 hours", "1 hour and 30 minutes", "01:30:00", "PT1H30M"]
)
def test_durations_take_their_usual_spellings(text):
    assert times.duration(text) == timedelta(minutes=90)


@pytest.mark.parametrize("text", ["", "soon", "-5m", "1 month", "5:30", "P1M", "999999999 weeks"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(ValueError, match=r"duration|100 years"):
        times.duration(text)


@pytest.mark.parametrize(
    "text",
    ["2024-01-31", "2024/01/31", "20240131", "31 January 2024", "Jan 31, 2024", "31.01.2024", "2024-01-31T00:00:00"],
)
def test_dates_take_their_usual_spellings(text):
    assert times.moment(text) == datetime(2024, 1, 31)


def test_a_date_keeps_its_offset():
    assert times.moment("2024-01-02T01:00:00+01:00") == datetime(2024, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    "text", ["01/02/2024", "2024", "March 2024", "2024-02-30", "2024-13-01", "tomorrow", "2024-01-01 10:00 EST"]
)
def test_an_unclear_date_is_refused(text):
    with pytest.raises(ValueError, match="2024-01-31"):
        times.moment(text)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("@daily", "0 0 * * *"),
        ("Daily", "0 0 * * *"),
        ("None", None),
        ("", None),
        ("05  2 * * MON-FRI", "05 2 * * MON-FRI"),
        ("30m", timedelta(minutes=30)),
    ],
)
def test_schedules(text, meant):
    assert times.schedule(text) == meant


@pytest.mark.parametrize("text", ["@dayly", "61 * * * *", "0 0 * *", "0 0 30 2 *", "0 0 12 * * ?"])
def test_a_schedule_that_never_runs_is_refused(text):
    with pytest.raises(ValueError, match="schedule"):
        times.schedule(text)


@pytest.mark.parametrize("parse", [times.duration, times.moment, times.schedule, times.zone])
def test_any_text_gives_a_value_or_a_message(parse):
    chance = random.Random(7)
    pieces = [*"0123456789 :-+/*,.@#TZLWmhd\0٣²", "2024", "99999999999", "Jan", "UTC", "* ", "5 ", "e9", "../"]
    parsed = 0
    for _ in range(3000):
        with suppress(ValueError):
            parse("".join(chance.choices(pieces, k=chance.randint(1, 9))))
            parsed += 1
    assert 0 < parsed < 3000
