"""The DAG that holds an engine's tasks, with its settings from airflow.yml."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dagship.config import pod_arguments
from dagship.config.airflow import DefaultArguments, FailureHandler, SelectedDag
from dagship.config.jinja import AIRFLOW_EXPRESSION
from dagship.config.settings import Settings
from dagship.config.tree import branch, leaves
from dagship.errors import BadInput, Problem, Where
from dagship.graph import schedules
from dagship.graph.model import NOTHING, Dag, Runner, Task


def assemble(
    settings: Settings,
    selected: SelectedDag | None,
    *,
    name: str,
    where: Where,
    tasks: Sequence[Task] = (),
    runner: Runner | None = None,
    defaults: Mapping[str, Any] = NOTHING,
    engine: str = "",
) -> Dag:
    """`selected` is the DAG's entry under `dags`, if it has one. `name` and `defaults` apply where config is silent."""
    airflow = settings.airflow
    arguments = airflow.dag.given() if airflow.dag else {}
    default_args = airflow.default_args.given() if airflow.default_args else {}
    default_args |= pod_arguments.task_defaults(settings)
    if selected:
        arguments, default_args = _of_entry(settings, selected, default_args)
    arguments = dict(defaults) | arguments
    sensors = airflow.sensors.given() if airflow.sensors else {}
    dag_id = arguments.pop("dag_id", name)
    schedule = schedules.take(arguments, default_args, settings.where("airflow", "dag"))
    return Dag(
        id=dag_id,
        where=where,
        schedule=schedule,
        tasks=tuple(tasks),
        arguments=arguments,
        default_args=default_args,
        failure_handlers=handlers(airflow.failure_handlers),
        runner=runner,
        path=engine if engine and not selected else dag_id,
        engine=engine,
        sensors=sensors,
    )


def _of_entry(
    settings: Settings, selected: SelectedDag, shared_args: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The DAG's arguments and default_args for an entry of `dags`, which is a layer over the shared ones."""
    tree = settings.trees["airflow"]
    entry = tree["dags"][settings.airflow.dags.index(selected)]
    arguments = SelectedDag.read(SelectedDag.overlay(branch(tree, "dag"), entry))
    own_args = branch(entry, "default_args")
    merged_args = DefaultArguments.overlay(branch(tree, "default_args"), own_args)
    default_args = {key: value for key, value in shared_args.items() if key not in own_args}
    # A key that the entry sets to null is gone from the merged arguments, and so stays out of the result.
    overrides = merged_args.only(key for key in own_args if key in merged_args)
    default_args |= DefaultArguments.read(overrides).given()
    return arguments.given("select", "exclude", "selector", "default_args"), default_args


def handlers(configured: Sequence[FailureHandler]) -> tuple[dict[str, Any], ...]:
    return tuple(handler.model_dump(exclude_none=True) for handler in configured)


def check(settings: Settings) -> None:
    """Report the mistakes in airflow.yml that show before the engine has run."""
    BadInput.raise_all(_parse_time_templates(settings))
    entries: Sequence[SelectedDag | None] = settings.airflow.dags or [None]
    for selected in entries:
        assemble(settings, selected, name="", where=settings.where("airflow"))


def _parse_time_templates(settings: Settings) -> Iterator[Problem]:
    """Report Airflow's expressions in the settings that it reads while it parses the DAG file."""
    for path, value in leaves(settings.trees.get("airflow")):
        if not isinstance(value, str) or not AIRFLOW_EXPRESSION.search(value):
            continue
        if path[0] in ("dag", "dags", "default_args") and not {"params", "doc_md"} & set(path):
            yield Problem(
                "Airflow fills in no template here, and a DAG file reads no Variable while it is parsed",
                settings.where("airflow", *path),
                f"Write the value itself, in config/{settings.env}/airflow.yml if it differs by environment.",
            )
