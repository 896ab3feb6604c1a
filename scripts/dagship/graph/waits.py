"""A dependency on another DAG, as a sensor that waits for the right run of it."""

from datetime import UTC, datetime, timedelta
from typing import Any

from dagship.config.airflow import DagSettings
from dagship.config.shapes import shaped
from dagship.config.times import ONCE
from dagship.config.tree import Map
from dagship.errors import BadInput, Where
from dagship.graph import ids, schedules
from dagship.graph.model import Dag, Schedule, Task, UpstreamRun

SENSOR = "airflow.sensors.external_task.ExternalTaskSensor"
# In the `meta` of a dbt source.
UPSTREAM_KEY = "dagship_upstream"
_DEFAULTS = {"mode": "reschedule", "poke_interval": 600, "timeout": 3600}


def sensor(dag: Dag, run: UpstreamRun, task_id: str | None, where: Where, now: datetime) -> Task:
    """A failed upstream fails it, and a skipped upstream task skips it."""
    if reason := _never_ends(dag, run.schedule, now):
        raise BadInput(f'the wait for "{run.dag_id}" could never end: {reason[0]}', where, reason[1])
    settings = {
        key: int(value.total_seconds()) if isinstance(value, timedelta) else value for key, value in dag.sensors.items()
    }
    states = (
        {"failed_states": ["failed", "upstream_failed"], "skipped_states": ["skipped"]}
        if task_id
        else {"failed_states": ["failed"]}
    )
    arguments = (
        {"external_dag_id": run.dag_id, "external_task_id": task_id, "execution_date_fn": run}
        | _DEFAULTS
        | settings
        | states
    )
    return Task(sensor_id(run, task_id), SENSOR, (), arguments, where)


def sensor_id(run: UpstreamRun, task_id: str | None) -> str:
    return ids.legal("_".join(filter(None, ("___sensor", run.dag_id, task_id))))


def describe(dag: Dag, task_id: str) -> dict[str, Any]:
    """All that another project needs in order to wait for a task. Published packages hold this."""
    schedule = dag.schedule
    cadence = (
        f"{schedule.cadence.total_seconds():.0f}s" if isinstance(schedule.cadence, timedelta) else schedule.cadence
    )
    dates = {"start_date": schedule.start.isoformat()} | (
        {"end_date": schedule.end.isoformat()} if schedule.end else {}
    )
    return {
        "dag_id": dag.id,
        "task_id": task_id,
        "schedule": cadence,
        "timezone": schedule.zone,
        **dates,
        "catchup": schedule.catchup,
    }


def from_description(given: Any, where: Where) -> tuple[UpstreamRun, str | None]:
    if not isinstance(given, dict) or not given.get("dag_id"):
        raise BadInput(f"{UPSTREAM_KEY} needs a dag_id", where)
    tree = Map.of({key: given[key] for key in given.keys() & DagSettings.model_fields.keys()}, where)
    run = UpstreamRun(given["dag_id"], schedules.take(DagSettings.read(tree).given(), {}, where))
    return run, shaped(given, "task_id", str, where) or None


def _never_ends(dag: Dag, upstream: Schedule, now: datetime) -> tuple[str, str] | None:
    ours = dag.schedule
    if upstream.cadence is None:
        return "that DAG has no schedule, or is switched off", "Give it a schedule."
    if (
        isinstance(upstream.cadence, timedelta)
        and not upstream.catchup
        and upstream.start.timestamp() % upstream.cadence.total_seconds()
    ):
        return "its runs fall at times that depend on when it was switched on", "Give it a cron schedule."
    if ours.cadence is None:
        return None
    looks_back = ours.catchup or ours.cadence == ONCE
    if (
        ours.catchup
        and ours.cadence != ONCE
        and not upstream.catchup
        and upstream.cadence != ONCE
        and _first_end(ours) < now
    ):
        return "this DAG catches up on past runs, and that one does not", "Let both catch up, or neither."
    needed = _first_end(ours) if looks_back else max(_first_end(ours), now)
    if (first := _first_end(upstream)) > needed:
        return (
            f"its first interval ends {first:%Y-%m-%d %H:%M %Z}, after this DAG's first",
            "Move one of the start dates.",
        )
    return None


def _first_end(schedule: Schedule) -> datetime:
    if schedule.cadence is None or schedule.cadence == ONCE:
        return schedule.start
    if isinstance(schedule.cadence, timedelta):
        return schedule.start.astimezone(UTC) + schedule.cadence
    from croniter import croniter

    ticks = croniter(schedule.cadence, schedule.start - timedelta(seconds=1))
    ticks.get_next(datetime)
    return ticks.get_next(datetime)
