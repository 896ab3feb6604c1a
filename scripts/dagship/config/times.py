"""Dates, durations, zones and schedules in the spellings that people use."""

import re
from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from dagship.config.invalid import InvalidValue
from dagship.errors import nearest

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
ONCE = "@once"

_SECONDS_BY_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "wk", "week", "weeks"), 604800),
}
_AMOUNT = r"(\d{1,9}(?:\.\d{1,6})?)"
_PART = _AMOUNT + r" ?([a-z]{1,7})"
_LONGEST = timedelta(days=36500)


def duration(value: object, bare_unit: str = "s") -> timedelta:
    """`90`, `5m`, `1h 30m`, `2 days`, `01:30:00` or `PT5M`."""
    if isinstance(value, timedelta):
        return value
    text = " ".join(str(value).lower().split())[:100]
    # Each spelling is first brought into the form `1h30m`.
    if re.fullmatch(_AMOUNT, text):
        text += bare_unit
    elif clock := re.fullmatch(r"(\d{1,4}):([0-5]\d):([0-5]\d)", text):
        text = "{}h{}m{}s".format(*clock.groups())
    elif iso := re.fullmatch(r"p(\d+[wd])?(?:t([\d.hms]+))?", text):
        text = "".join(iso.groups(""))
    parts = re.findall(_PART, text)
    has_only_parts = re.fullmatch(rf"(?:{_PART}(?:,? (?:and )?)?)+", text)
    if not has_only_parts or any(unit not in _SECONDS_BY_UNIT for _, unit in parts):
        raise InvalidValue(f'"{value}" is not a duration', "Write it like 90s, 5m, 1h 30m or 2 days.")
    seconds = sum(float(amount) * _SECONDS_BY_UNIT[unit] for amount, unit in parts)
    if seconds > _LONGEST.total_seconds():
        raise InvalidValue(f'"{value}" is longer than 100 years')
    return timedelta(seconds=seconds)


def moment(value: object) -> datetime:
    """A date, or a date and time. Without an offset it is in the DAG's zone."""
    if isinstance(value, datetime):
        return value
    from dateutil import parser

    text = str(value).strip()
    not_a_date = InvalidValue(f'"{text}" is not a date', "Write it like 2024-01-31 or 2024-01-31 06:00.")
    if len(text) > 64 or not re.search(r"\d{4}", text):
        raise not_a_date
    # dateutil ignores a zone's abbreviation, such as CET, unless it is this machine's zone.
    if re.search(r"(?<![AP])[A-Z]{2}T$", text.replace("GMT", "")):
        raise not_a_date
    try:
        # The text is read twice, with other defaults and another order of day and month. The two readings differ if a
        # part is missing, or if the order is open, as in 01/02/2024.
        year_first = re.match(r"\d{4}", text) is not None
        first = parser.parse(text, default=datetime(2000, 1, 1))
        second = parser.parse(text, default=datetime(2004, 3, 3), dayfirst=not year_first)
        # This raises for an offset of a day or more, which the parser lets through.
        first.utcoffset()
    except (ValueError, ArithmeticError):
        raise not_a_date from None
    if first != second:
        raise InvalidValue(f'"{text}" could be more than one day', "Write year-month-day, like 2024-01-31.")
    if not 1900 <= first.year < 3000:
        raise not_a_date
    return first


@cache
def _known_zones() -> set[str]:
    """Listing them reads several hundred files."""
    return available_timezones()


def zone(value: str) -> str:
    try:
        ZoneInfo(value)
    except (KeyError, ValueError, OSError):
        hint = nearest(value, _known_zones()) or "Use a name like Europe/Amsterdam."
        raise InvalidValue(f'unknown time zone "{value}"', hint) from None
    return value


def schedule(value: object) -> str | timedelta | None:
    """Five cron fields, `@once`, a fixed interval, or nothing for a DAG that is started by hand."""
    if value is None or isinstance(value, timedelta):
        return value
    text = " ".join(str(value).split())
    word = text.lower()
    if word in ("", "none", "null"):
        return None
    if word == ONCE:
        return ONCE
    if word in PRESETS or f"@{word}" in PRESETS:
        return PRESETS["@" + word.removeprefix("@")]
    if word.startswith("@"):
        raise InvalidValue(f'unknown schedule "{text}"', nearest(word, [*PRESETS, ONCE]))
    if re.match(r"\d+ ?[a-z]", word):
        interval = duration(text)
        if interval < timedelta(seconds=1):
            raise InvalidValue("a schedule's interval must be at least a second")
        return interval
    return _cron(text)


def _cron(text: str) -> str:
    from croniter import CroniterError, croniter

    if len(text.split()) != 5 or len(text) > 500:
        raise InvalidValue(f'"{text}" is not a schedule', "Cron has five fields: minute hour day month weekday.")
    try:
        croniter(text, datetime(2000, 1, 1)).get_next()
    except (CroniterError, ValueError):
        raise InvalidValue(f'"{text}" is not a cron schedule that ever runs', "Check each field's range.") from None
    return text


def in_zone(value: datetime, zone: str) -> datetime:
    """A moment without an offset is taken to be in the zone."""
    return value.astimezone(ZoneInfo(zone)) if value.tzinfo else value.replace(tzinfo=ZoneInfo(zone))
