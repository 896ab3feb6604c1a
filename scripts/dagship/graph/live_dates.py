"""A relative start or end date keeps its live value while its text is unchanged."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from dagship.graph.model import Dag, Task, UpstreamRun
from dagship.graph.schedules import Schedule

# A key is "<dag id>/start" or "<dag id>/end". Its value is the relative date's text, and the moment that it gave.
Dates = Mapping[str, tuple[str, str]]


def of(dags: Sequence[Dag]) -> dict[str, tuple[str, str]]:
    dates = {}
    for dag in dags:
        for key, text in dag.relative_dates.items():
            dates[f"{dag.id}/{key}"] = (text, getattr(dag.schedule, key).isoformat())
    return dates


def keep(dags: Sequence[Dag], live: Dates) -> list[Dag]:
    """Put the live dates into the DAGs' schedules, and into the sensors that wait for those DAGs."""
    schedules = _with_live_dates(dags, live)
    if not schedules:
        return list(dags)

    def rescheduled(task: Task) -> Task:
        run = task.waits_for
        if run is None or run.dag_id not in schedules:
            return task
        run = UpstreamRun(run.dag_id, schedules[run.dag_id])
        return task._replace(arguments={**task.arguments, "execution_date_fn": run})

    return [
        replace(dag, schedule=schedules.get(dag.id, dag.schedule), tasks=tuple(map(rescheduled, dag.tasks)))
        for dag in dags
    ]


def _with_live_dates(dags: Sequence[Dag], live: Dates) -> dict[str, Schedule]:
    """The new schedule of each DAG that keeps a live date, by the DAG's id."""
    schedules: dict[str, Schedule] = {}
    for dag in dags:
        for key, text in dag.relative_dates.items():
            recorded = live.get(f"{dag.id}/{key}")
            if not recorded:
                continue
            live_text, live_moment = recorded
            if live_text != text:
                continue
            schedule = schedules.get(dag.id, dag.schedule)
            moment = datetime.fromisoformat(live_moment).astimezone(ZoneInfo(schedule.zone))
            if key == "start":
                schedules[dag.id] = replace(schedule, start=moment)
            else:
                schedules[dag.id] = replace(schedule, end=moment)
    return schedules
