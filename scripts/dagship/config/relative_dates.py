"""Dates such as `yesterday`, `3 days ago` or `today + 1 month`."""

import re
from dataclasses import dataclass
from datetime import datetime

from dagship.config import times
from dagship.config.invalid import InvalidValue

# The words that a date can start from, each with its distance from today in days.
_ANCHORS = {"now": 0, "today": 0, "yesterday": -1, "tomorrow": 1}
_UNITS = {
    **dict.fromkeys(("min", "mins", "minute", "minutes"), "minutes"),
    **dict.fromkeys(("h", "hour", "hours"), "hours"),
    **dict.fromkeys(("d", "day", "days"), "days"),
    **dict.fromkeys(("w", "week", "weeks"), "weeks"),
    **dict.fromkeys(("month", "months"), "months"),
    **dict.fromkeys(("y", "year", "years"), "years"),
}
_STEP = rf"([+-]?) ?(\d{{1,5}}) ?({'|'.join(_UNITS)})\b"
_RELATIVE = re.compile(
    rf"(?P<anchor>{'|'.join(_ANCHORS)}|in)?(?P<steps>(?: ?{_STEP},?){{0,6}})(?P<end> ago| from now)?"
)
_LONGEST = {"minutes": 10**6, "hours": 10**5, "days": 36500, "weeks": 5200, "months": 1200, "years": 100}


@dataclass(frozen=True)
class Relative:
    text: str
    # Each step is a unit and an amount, which is negative for the past.
    steps: tuple[tuple[str, int], ...]
    from_midnight: bool

    def at(self, now: datetime) -> datetime:
        from dateutil.relativedelta import relativedelta

        moment = now.replace(second=0, microsecond=0)
        if self.from_midnight:
            moment = moment.replace(hour=0, minute=0)
        for unit, amount in self.steps:
            moment += relativedelta(**{unit: amount})  # type: ignore[arg-type]
        return moment


def parse(value: object) -> datetime | Relative:
    if isinstance(value, datetime | Relative):
        return value
    text = " ".join(str(value).lower().split())
    match = _RELATIVE.fullmatch(text[:200])
    if not match or not (match["steps"] or match["anchor"] in _ANCHORS):
        return _absolute(value)

    direction = -1 if match["end"] == " ago" else 1
    steps = [(_UNITS[unit], int(sign + amount) * direction) for sign, amount, unit in re.findall(_STEP, match["steps"])]
    if any(abs(amount) > _LONGEST[unit] for unit, amount in steps):
        raise InvalidValue(f'"{value}" lies more than 100 years away')

    anchor = match["anchor"]
    if anchor in _ANCHORS:
        from_midnight = anchor != "now"
    else:
        # `3 days ago` counts from midnight, and `3 hours ago` from the time of day.
        from_midnight = not any(unit in ("hours", "minutes") for unit, _ in steps)
    if days := _ANCHORS.get(anchor, 0):
        steps.insert(0, ("days", days))
    return Relative(text, tuple(steps), from_midnight)


def _absolute(value: object) -> datetime:
    try:
        return times.moment(value)
    except InvalidValue as error:
        fix = f"{error.fix} A relative date reads like `3 days ago` or `today + 1 month`."
        raise InvalidValue(error.message, fix) from None
