"""When a DAG runs. Each kind of schedule is a class, and means the same on every Airflow."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from dagship.config.times import ONCE, in_zone
from dagship.errors import BadInput, Where

if TYPE_CHECKING:
    from croniter import croniter

# A DAG that does not catch up only needs a start that lies in the past.
DEFAULT_START = datetime(2020, 1, 1)


class Timetable(NamedTuple):
    """A class of airflow.timetables.interval, and what to call it with."""

    name: str
    argument: str | timedelta
    options: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Schedule(ABC):
    # The schedule as Airflow's `schedule` argument would take it. Only the class of each kind looks into it.
    cadence: str | timedelta | None
    zone: str
    start: datetime
    end: datetime | None = None
    catchup: bool = False

    starts_by_itself: ClassVar[bool] = True
    repeats: ClassVar[bool] = True

    @property
    def timetable(self) -> Timetable | None:
        """None where Airflow takes the cadence as it is."""
        return None

    @property
    def has_fixed_times(self) -> bool:
        """False where the times of the runs depend on when the DAG was switched on."""
        return True

    @property
    def as_config(self) -> str | None:
        """The text that gives this schedule in a config file."""
        return str(self.cadence)

    @property
    def how_often(self) -> str:
        return str(self.cadence)

    def describe(self) -> str:
        text = f"{self.how_often} ({self.zone}) from {self.start:%Y-%m-%d %H:%M}"
        if self.end:
            text += f" until {self.end:%Y-%m-%d %H:%M}"
        if self.catchup:
            text += ", catching up"
        return text

    def first_end(self) -> datetime:
        """When the first interval ends, which is when the first run starts."""
        return self.start

    def last_whole_run(self, now: datetime) -> datetime | None:
        """When the DAG was due last but one, since its last run may be under way. None if it does not repeat."""
        return None

    def backfill_runs(self, now: datetime, most: int) -> int:
        """How many runs Airflow starts in order to catch up. The count stops at `most`."""
        return self._ended_intervals(now, most) if self.catchup and self.start <= now else 0

    @abstractmethod
    def _ended_intervals(self, now: datetime, most: int) -> int: ...


@dataclass(frozen=True, kw_only=True)
class ByHand(Schedule):
    starts_by_itself = False
    repeats = False

    @property
    def as_config(self) -> None:
        return None

    def describe(self) -> str:
        return "started by hand"

    def _ended_intervals(self, now: datetime, most: int) -> int:
        return 0


@dataclass(frozen=True, kw_only=True)
class Once(Schedule):
    repeats = False

    def _ended_intervals(self, now: datetime, most: int) -> int:
        return 1


@dataclass(frozen=True, kw_only=True)
class Interval(Schedule):
    cadence: timedelta

    @property
    def timetable(self) -> Timetable:
        return Timetable("DeltaDataIntervalTimetable", self.cadence, {})

    @property
    def has_fixed_times(self) -> bool:
        # Without catchup, Airflow counts the intervals from 1970 and not from the start.
        return self.catchup or self.start.timestamp() % self.cadence.total_seconds() == 0

    @property
    def as_config(self) -> str:
        return f"{self.cadence.total_seconds():.0f}s"

    @property
    def how_often(self) -> str:
        return f"every {self.cadence}"

    def first_end(self) -> datetime:
        return self.start.astimezone(UTC) + self.cadence

    def last_whole_run(self, now: datetime) -> datetime:
        return now - 2 * self.cadence

    def _ended_intervals(self, now: datetime, most: int) -> int:
        start = self.start.astimezone(UTC)
        runs = min((now - start) // self.cadence, most)
        if self.end:
            return min(runs, (self.end - start) // self.cadence + 1)
        return runs


@dataclass(frozen=True, kw_only=True)
class Cron(Schedule):
    cadence: str

    @property
    def timetable(self) -> Timetable:
        """It is named, because a bare cron string gives a data interval on Airflow 2 and none on 3."""
        return Timetable("CronDataIntervalTimetable", self.cadence, {"timezone": self.zone})

    def first_end(self) -> datetime:
        ticks = self._ticks_from_start()
        ticks.get_next(datetime)
        return ticks.get_next(datetime)

    def last_whole_run(self, now: datetime) -> datetime:
        ticks = self._ticks(in_zone(now, self.zone))
        ticks.get_prev(datetime)
        return ticks.get_prev(datetime)

    def _ended_intervals(self, now: datetime, most: int) -> int:
        ticks = self._ticks_from_start()
        begin = ticks.get_next(datetime)
        for runs in range(most):
            end = ticks.get_next(datetime)
            if end > now or (self.end and begin > self.end):
                return runs
            begin = end
        return most

    def _ticks_from_start(self) -> "croniter":
        """They begin a second early, so that a start which falls on a tick is the first of them."""
        return self._ticks(self.start - timedelta(seconds=1))

    def _ticks(self, moment: datetime) -> "croniter":
        from croniter import croniter

        return croniter(self.cadence, moment)


def of(
    cadence: str | timedelta | None, zone: str, start: datetime, end: datetime | None = None, *, catchup: bool = False
) -> Schedule:
    """`cadence` is what `config.times.schedule` gives."""
    if cadence is None:
        return ByHand(cadence=None, zone=zone, start=start, end=end)
    if isinstance(cadence, timedelta):
        return Interval(cadence=cadence, zone=zone, start=start, end=end, catchup=catchup)
    kind = Once if cadence == ONCE else Cron
    return kind(cadence=cadence, zone=zone, start=start, end=end, catchup=catchup)


def take(arguments: dict[str, Any], default_args: dict[str, Any], where: Where) -> Schedule:
    """Remove the schedule's settings from a DAG's arguments and its task defaults."""
    zone = arguments.pop("timezone", "UTC")
    start = arguments.pop("start_date", default_args.pop("start_date", None))
    end = arguments.pop("end_date", default_args.pop("end_date", None))
    cadence = arguments.pop("schedule", None)
    catchup = arguments.pop("catchup", False)
    # Airflow 3 no longer has these two.
    arguments.pop("default_view", None)
    arguments.pop("orientation", None)
    if catchup and cadence and start is None:
        raise BadInput("a DAG that catches up needs a start_date", where, "Add one, or turn catching up off.")
    start = in_zone(start or DEFAULT_START, zone)
    end = end and in_zone(end, zone)
    if end and end < start:
        raise BadInput("end_date lies before start_date", where, "Correct one of them.")
    return of(cadence, zone, start, end, catchup=catchup)
