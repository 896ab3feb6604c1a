"""A dependency on another DAG, as a sensor that waits for the right run of it."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from dagship.config.airflow import DagSettings
from dagship.config.shapes import shaped
from dagship.config.tree import Map
from dagship.errors import BadInput, Where
from dagship.graph import ids, schedules
from dagship.graph.model import Dag, Task, UpstreamRun
from dagship.graph.schedules import Schedule

SENSOR = "airflow.sensors.external_task.ExternalTaskSensor"
# The key, in the `meta` of a dbt source, that describes the task which builds it in another project.
UPSTREAM_KEY = "dagship_upstream"
_DEFAULTS = {"mode": "reschedule", "poke_interval": 600, "timeout": 3600}


def sensor(dag: Dag, run: UpstreamRun, task_id: str | None, where: Where, now: datetime) -> Task:
    """A sensor for a task of `run`, or for the whole run if `task_id` is None.

    It fails if what it waits for fails, and is skipped if the task is skipped.
    """
    if obstacle := _why_it_never_ends(dag.schedule, run.schedule, now):
        raise BadInput(f'the wait for "{run.dag_id}" could never end: {obstacle.reason}', where, obstacle.fix)
    arguments = {"external_dag_id": run.dag_id, "external_task_id": task_id, "execution_date_fn": run, **_DEFAULTS}
    for key, value in dag.sensors.items():
        arguments[key] = int(value.total_seconds()) if isinstance(value, timedelta) else value
    if task_id:
        arguments |= {"failed_states": ["failed", "upstream_failed"], "skipped_states": ["skipped"]}
    else:
        arguments["failed_states"] = ["failed"]
    return Task(sensor_id(run, task_id), SENSOR, arguments=arguments, where=where)


def sensor_id(run: UpstreamRun, task_id: str | None) -> str:
    return ids.legal("_".join(filter(None, ("___sensor", run.dag_id, task_id))))


def describe(dag: Dag, task_id: str) -> dict[str, Any]:
    """All that another project needs in order to wait for a task. Published packages hold this."""
    schedule = dag.schedule
    description = {
        "dag_id": dag.id,
        "task_id": task_id,
        "schedule": schedule.as_config,
        "timezone": schedule.zone,
        "start_date": schedule.start.isoformat(),
    }
    if schedule.end:
        description["end_date"] = schedule.end.isoformat()
    return description | {"catchup": schedule.catchup}


def from_description(given: Any, where: Where) -> tuple[UpstreamRun, str | None]:
    """Read the run and the task that `describe` wrote."""
    if not isinstance(given, dict) or not given.get("dag_id"):
        raise BadInput(f"{UPSTREAM_KEY} needs a dag_id", where)
    tree = Map.of({key: given[key] for key in given.keys() & DagSettings.model_fields.keys()}, where)
    run = UpstreamRun(given["dag_id"], schedules.take(DagSettings.read(tree).given(), {}, where))
    return run, shaped(given, "task_id", str, where) or None


class _Obstacle(NamedTuple):
    reason: str
    fix: str


def _why_it_never_ends(ours: Schedule, upstream: Schedule, now: datetime) -> _Obstacle | None:
    if not upstream.starts_by_itself:
        return _Obstacle("that DAG has no schedule, or is switched off", "Give it a schedule.")
    if not upstream.has_fixed_times:
        return _Obstacle("its runs fall at times that depend on when it was switched on", "Give it a cron schedule.")
    if not ours.starts_by_itself:
        return None
    has_past_runs = ours.repeats and ours.catchup and ours.first_end() < now
    if has_past_runs and upstream.repeats and not upstream.catchup:
        return _Obstacle("this DAG catches up on past runs, and that one does not", "Let both catch up, or neither.")
    looks_back = ours.catchup or not ours.repeats
    first_needed = ours.first_end() if looks_back else max(ours.first_end(), now)
    if upstream.first_end() > first_needed:
        reason = f"its first interval ends {upstream.first_end():%Y-%m-%d %H:%M %Z}, after this DAG's first"
        return _Obstacle(reason, "Move one of the start dates.")
    return None
