"""The one graph that every reader feeds and every writer reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from types import MappingProxyType
from typing import Any, NamedTuple

from dagship.errors import Where

# The operator of a task that runs the engine's command, in a pod or on the worker.
ENGINE = "engine"
EMPTY = "airflow.operators.empty.EmptyOperator"
NOTHING: Mapping[str, Any] = MappingProxyType({})


class Task(NamedTuple):
    id: str
    operator: str
    upstream: tuple[str, ...] = ()
    arguments: Mapping[str, Any] = NOTHING
    where: Where | None = None
    group: str | None = None
    # For engine tasks: the part of the argv that tasks share, and this task's own part.
    program: tuple[str, ...] = ()
    selection: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    # Arguments of KubernetesPodOperator that replace the runner's.
    pod: Mapping[str, Any] = NOTHING
    # For YAML tasks: all values of the file, and the paths of its dependencies in other DAGs.
    values: Mapping[str, Any] = NOTHING
    crossing: tuple[str, ...] = ()

    @property
    def command(self) -> tuple[str, ...]:
        return self.program + self.selection

    @property
    def tests_id(self) -> str:
        """The id that an engine task's tests have where they run apart."""
        return f"{self.group or self.id}.test"

    @property
    def waits_for(self) -> "UpstreamRun | None":
        run = self.arguments.get("execution_date_fn")
        return run if isinstance(run, UpstreamRun) else None


@dataclass(frozen=True)
class Schedule:
    # Five cron fields, "@once", a fixed interval, or None for a DAG that is started by hand.
    cadence: str | timedelta | None
    zone: str
    start: datetime
    end: datetime | None = None
    catchup: bool = False


@dataclass(frozen=True)
class UpstreamRun:
    """As a sensor's `execution_date_fn`: the run of that DAG that belongs to this one's interval."""

    dag_id: str
    schedule: Schedule

    def __str__(self) -> str:
        return f"the last run of {self.dag_id} ({self.schedule.cadence}, {self.schedule.zone}) to end by this run's end"


@dataclass(frozen=True)
class Imported:
    """An argument that is a function, by its import path."""

    path: str


@dataclass(frozen=True)
class Pods:
    image: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Worker:
    folder: str
    envs: Mapping[str, str]


@dataclass(frozen=True)
class Dag:
    id: str
    where: Where
    schedule: Schedule
    tasks: tuple[Task, ...]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    default_args: Mapping[str, Any] = field(default_factory=dict)
    failure_handlers: tuple[Mapping[str, Any], ...] = ()
    runner: Pods | Worker | None = None
    # The name by which other DAGs' tasks depend on this one, and for an engine's DAG the engine.
    path: str = ""
    engine: str = ""
    # How this DAG's sensors wait, where that differs from the default.
    sensors: Mapping[str, Any] = field(default_factory=dict)
    # The text of the schedule's `start` and `end`, where it is relative.
    relative_dates: Mapping[str, str] = field(default_factory=dict)
