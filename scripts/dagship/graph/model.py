"""The one graph that every reader feeds and every writer reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from dagship.errors import Where
from dagship.graph.schedules import Schedule

# The operator of a task that runs the engine's command. The DAG's runner decides how.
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
    # An engine task's argv is `program`, which tasks share, and then `selection`, which selects its `nodes`.
    program: tuple[str, ...] = ()
    selection: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    # Arguments of KubernetesPodOperator that replace the runner's.
    pod: Mapping[str, Any] = NOTHING
    # A YAML task keeps all the values of its file, and in `crossing` the paths of its dependencies in other DAGs.
    values: Mapping[str, Any] = NOTHING
    crossing: tuple[str, ...] = ()

    @property
    def runs_engine(self) -> bool:
        return self.operator == ENGINE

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
class UpstreamRun:
    """A sensor's `execution_date_fn`. It stands for the run of `dag_id` that belongs to the waiting run's interval."""

    dag_id: str
    schedule: Schedule

    def __str__(self) -> str:
        return f"the last run of {self.dag_id} ({self.schedule.cadence}, {self.schedule.zone}) to end by this run's end"


@dataclass(frozen=True)
class Imported:
    """An argument that is a function, by its import path."""

    path: str


@dataclass(frozen=True)
class Constructed:
    """An argument that is an object: the import path of its class, and the keywords to call that with."""

    path: str
    keywords: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class TaskClass:
    """A light operator that a DAG file defines for itself. Each task is given its `command`."""

    name: str
    source: str
    # The lines that import what the source needs of the standard library.
    imports: frozenset[str]
    # The values that the source reads as globals.
    constants: Mapping[str, Any]
    # By task id, what a task has of its own. It is laid over the constant POD, and becomes the attribute `pod`.
    own_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


class Runner(Protocol):
    """A way to run the engine's tasks. Each has a file in runners/."""

    @property
    def has_project(self) -> bool:
        """Whether it brings the project along. If not, the project must be on the worker already."""

    @property
    def modules(self) -> tuple[str, ...]:
        """What its tasks import of Airflow's providers."""

    @property
    def arguments_for_airflow(self) -> Mapping[str, Any]:
        """All its values that may name a connection, a Variable or a pool."""

    @property
    def settings_to_compare(self) -> object:
        """What a plan compares with the live release. The image is left out, since the plan shows it by itself."""

    def with_image(self, image: str) -> "Runner": ...

    def task_class(self, dag: "Dag") -> TaskClass:
        """How a DAG file runs the tasks."""

    def as_operator(self, dag: "Dag", task: Task) -> tuple[str, dict[str, Any]]:
        """The import path and arguments of a standard operator that does the same, where no class can be defined."""


@dataclass(frozen=True, kw_only=True)
class Dag:
    id: str
    where: Where
    schedule: Schedule
    tasks: tuple[Task, ...] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    default_args: Mapping[str, Any] = field(default_factory=dict)
    failure_handlers: tuple[Mapping[str, Any], ...] = ()
    runner: Runner | None = None
    # The name by which other DAGs' tasks depend on this one.
    path: str = ""
    # The engine's name, which is empty in a DAG from YAML.
    engine: str = ""
    # How this DAG's sensors wait, where that differs from the default.
    sensors: Mapping[str, Any] = field(default_factory=dict)
    # The text of the schedule's `start` and `end`, where it is relative.
    relative_dates: Mapping[str, str] = field(default_factory=dict)

    @property
    def engine_tasks(self) -> list[Task]:
        """The tasks that `runner` runs."""
        return [task for task in self.tasks if task.runs_engine]

    @property
    def operator_tasks(self) -> list[Task]:
        """The tasks that name an operator of their own."""
        return [task for task in self.tasks if not task.runs_engine]
