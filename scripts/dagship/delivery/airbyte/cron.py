"""The cron expressions that Airbyte takes: Quartz's syntax, and at most one run a minute.

Python's cron libraries read other dialects, and accept much that Quartz refuses.
"""

import re
from typing import NamedTuple


class _Field(NamedTuple):
    title: str
    lowest: int
    highest: int
    names: tuple[str, ...] = ()

    def number(self, text: str) -> int | None:
        if text in self.names:
            return self.names.index(text) + 1
        if text.isdecimal() and self.lowest <= int(text) <= self.highest:
            return int(text)
        return None


_DAY = _Field("day of the month", 1, 31)
_WEEKDAY = _Field("day of the week", 1, 7, ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"))
_YEAR = _Field("year", 1970, 2099)
_FIELDS = (
    _Field("second", 0, 59),
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _DAY,
    _Field("month", 1, 12, ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")),
    _WEEKDAY,
    _YEAR,
)


def fault(expression: str) -> str | None:
    """Why Airbyte would refuse the expression, if it would."""
    parts = expression.upper().split()
    if len(parts) not in (6, 7):
        return f"it needs 6 or 7 fields, starting with the second, and has {len(parts)}"
    for field, part in zip(_FIELDS, parts, strict=False):
        if not _is_valid(field, part):
            return f'"{part}" is not a valid {field.title} ({field.lowest} to {field.highest})'
    second, minute, _, day, _, weekday, *year = parts
    if (day == "?") == (weekday == "?"):
        return "either the day of the month or the day of the week must be ?, and not both"
    if not second.isdecimal():
        return "the second must be one number, since Airbyte syncs at most once a minute"
    if year and not minute.isdecimal():
        return "the minute must be one number where a year is given"
    return None


def _is_valid(field: _Field, part: str) -> bool:
    """In Quartz, `L` means the last day, `15W` the weekday nearest to the 15th, and `FRI#3` the third Friday."""
    if not part.isascii():
        return False
    if field is _DAY and (last := re.fullmatch(r"L(?:-(\d+))?W?", part)):
        return int(last[1] or 0) <= 30
    if field is _DAY and (nearest_weekday := re.fullmatch(r"(\d+)W", part)):
        return field.number(nearest_weekday[1]) is not None
    if field is _WEEKDAY and (last_or_nth := re.fullmatch(r"(\w+)(?:L|#[1-5])", part)):
        return field.number(last_or_nth[1]) is not None
    if part == "?" or (part == "L" and field is _WEEKDAY):
        return field in (_DAY, _WEEKDAY)
    return all(_is_range(field, item) for item in part.split(","))


def _is_range(field: _Field, item: str) -> bool:
    """Whether the item is a value, `a-b` or `*`, each with or without a `/step`."""
    span, slash, step = item.partition("/")
    if slash and not (step.isdecimal() and 1 <= int(step) <= field.highest):
        return False
    if span == "*" or (slash and not span):
        return True
    ends = span.split("-")
    first = field.number(ends[0])
    last = field.number(ends[-1])
    if len(ends) > 2 or first is None or last is None:
        return False
    mixes_name_and_number = ends[0].isdecimal() != ends[-1].isdecimal()
    if mixes_name_and_number:
        return False
    # A range may wrap around, as FRI-MON does, unless it is one of years.
    return field is not _YEAR or first <= last
