"""Dates such as `yesterday`, `3 days ago` or `today + 1 month`."""

import re
from dataclasses import dataclass
from datetime import datetime

from dagship.config import times

_ANCHORS = {"now": 0, "today": 0, "yesterday": -1, "tomorrow": 1}
_UNITS = {
    name: unit
    for unit, names in {
        "minutes": "min mins minute minutes",
        "hours": "h hour hours",
        "days": "d day days",
        "weeks": "w week weeks",
        "months": "month months",
        "years": "y year years",
    }.items()
    for name in names.split()
}
_STEP = rf"([+-]?) ?(\d{{1,5}}) ?({'|'.join(_UNITS)})\b"
_RELATIVE = re.compile(
    rf"(?P<anchor>{'|'.join(_ANCHORS)}|in)?(?P<steps>(?: ?{_STEP},?){{0,6}})(?P<end> ago| from now)?"
)
_LONGEST = {"minutes": 10**6, "hours": 10**5, "days": 36500, "weeks": 5200, "months": 1200, "years": 100}


@dataclass(frozen=True)
class Relative:
    text: str
    # By unit; negative for the past.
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
    if not (match := _RELATIVE.fullmatch(text[:200])) or not (match["steps"] or match["anchor"] in _ANCHORS):
        try:
            return times.moment(value)
        except ValueError as error:
            raise ValueError(f"{error} A relative date reads like `3 days ago` or `today + 1 month`.") from None
    direction = -1 if match["end"] == " ago" else 1
    steps = [(_UNITS[unit], int(sign + amount) * direction) for sign, amount, unit in re.findall(_STEP, match["steps"])]
    if any(abs(amount) > _LONGEST[unit] for unit, amount in steps):
        raise ValueError(f'"{value}" lies more than 100 years away.')
    by_clock = match["anchor"] == "now" or (
        match["anchor"] not in _ANCHORS and any(unit in ("hours", "minutes") for unit, _ in steps)
    )
    days = _ANCHORS.get(match["anchor"], 0)
    return Relative(text, (*([("days", days)] if days else []), *steps), not by_clock)
