"""A schedule that means the same on every Airflow: explicit zone, start and catchup."""

from datetime import datetime
from typing import Any

from dagship.config.times import in_zone
from dagship.errors import BadInput, Where
from dagship.graph.model import Schedule

# Without catchup the start only has to lie in the past.
DEFAULT_START = datetime(2020, 1, 1)


def take(arguments: dict[str, Any], default_args: dict[str, Any], where: Where) -> Schedule:
    """Remove the schedule's settings from a DAG's arguments and its task defaults."""
    zone = arguments.pop("timezone", "UTC")
    start, end = (arguments.pop(key, default_args.pop(key, None)) for key in ("start_date", "end_date"))
    cadence, catchup = arguments.pop("schedule", None), arguments.pop("catchup", False)
    for key in ("default_view", "orientation"):
        arguments.pop(key, None)
    if catchup and cadence and start is None:
        raise BadInput("a DAG that catches up needs a start_date", where, "Add one, or turn catching up off.")
    start, end = in_zone(start or DEFAULT_START, zone), end and in_zone(end, zone)
    if end and end < start:
        raise BadInput("end_date lies before start_date", where, "Correct one of them.")
    return Schedule(cadence, zone, start, end, catchup and cadence is not None)
