"""A relative start or end date keeps its live value while its text is unchanged."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from dagship.graph.model import Dag, Task, UpstreamRun
from dagship.graph.schedules import Schedule

# By "<dag id>/start" or "<dag id>/end": the text, and the moment that it came to.
Dates = Mapping[str, tuple[str, str]]


def of(dags: Sequence[Dag]) -> dict[str, tuple[str, str]]:
    return {
        f"{dag.id}/{key}": (text, getattr(dag.schedule, key).isoformat())
        for dag in dags
        for key, text in dag.relative_dates.items()
    }


def keep(dags: Sequence[Dag], live: Dates) -> list[Dag]:
    schedules: dict[str, Schedule] = {}
    for dag in dags:
        for key, text in dag.relative_dates.items():
            if (found := live.get(f"{dag.id}/{key}")) and found[0] == text:
                schedule = schedules.get(dag.id, dag.schedule)
                moment = datetime.fromisoformat(found[1]).astimezone(ZoneInfo(schedule.zone))
                schedules[dag.id] = replace(schedule, start=moment) if key == "start" else replace(schedule, end=moment)

    def rescheduled(task: Task) -> Task:
        if (run := task.waits_for) and run.dag_id in schedules:
            return task._replace(
                arguments={**task.arguments, "execution_date_fn": UpstreamRun(run.dag_id, schedules[run.dag_id])}
            )
        return task

    if not schedules:
        return list(dags)
    return [
        replace(dag, schedule=schedules.get(dag.id, dag.schedule), tasks=tuple(map(rescheduled, dag.tasks)))
        for dag in dags
    ]
