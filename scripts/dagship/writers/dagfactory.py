"""The graph as dag-factory YAML, with the loader and the few functions that YAML cannot hold."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import yaml

from dagship.graph import operators
from dagship.graph.model import Constructed, Dag, Imported, Task, UpstreamRun
from dagship.graph.schedules import Schedule
from dagship.writers import support
from dagship.writers.python import inline

_SUPPORT = "dagship_support"
_LOADER = """\
# Airflow loads the DAGs of this folder through dag-factory.
from pathlib import Path

from dagfactory import load_yaml_dags

for path in sorted(Path(__file__).parent.glob('*.yml')):
    load_yaml_dags(globals(), config_filepath=str(path))
"""
_SUPPORT_IMPORTS = """\
from datetime import datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo"""


def render(dags: Sequence[Dag], airflow_version: str) -> dict[str, bytes]:
    writer = _Writer(is_airflow_2=airflow_version.startswith("2"))
    texts = {}
    for dag in dags:
        texts[f"{dag.id}.yml"] = yaml.dump(
            {dag.id: writer.dag(dag)}, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=1000
        )
    functions = "\n".join(f"{name} = {code}" for code, name in writer.functions.items())
    paragraphs = [_SUPPORT_IMPORTS, support.snippet("upstream_run"), support.snippet("notify"), functions]
    texts["load_dags.py"] = _LOADER
    texts[f"{_SUPPORT}.py"] = "\n\n\n".join(paragraphs) + "\n"
    return {name: text.encode() for name, text in texts.items()}


class _Writer:
    def __init__(self, *, is_airflow_2: bool) -> None:
        self.is_airflow_2 = is_airflow_2
        # By its source, the name of each function in the support module.
        self.functions: dict[str, str] = {}

    def function(self, code: str) -> str:
        """The import path under which the support module has this function."""
        name = self.functions.setdefault(code, f"function_{len(self.functions) + 1}")
        return f"{_SUPPORT}.{name}"

    def value(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, timedelta):
            return {"__type__": "datetime.timedelta", "seconds": value.total_seconds()}
        if isinstance(value, datetime):
            return {"__type__": "pendulum.datetime", "__args__": list(value.timetuple()[:6]), "tz": str(value.tzinfo)}
        if isinstance(value, UpstreamRun):
            return self.function(support.upstream_run_call(value))
        if isinstance(value, Imported):
            return value.path
        if isinstance(value, Constructed):
            return {"__type__": value.path, **self.value(value.keywords)}
        # YAML's safe dumper refuses a subclass of str.
        return str(value) if isinstance(value, str) else value

    def dag(self, dag: Dag) -> Any:
        values = {"schedule": _schedule(dag.schedule), "start_date": dag.schedule.start}
        if dag.schedule.end:
            values["end_date"] = dag.schedule.end
        defaults = dict(dag.default_args)
        if dag.failure_handlers:
            handlers = inline(support.handler_table(dag))
            defaults["on_failure_callback"] = self.function(f"partial(notify, handlers={handlers})")
        tasks = {task.id: self.task(dag, task) for task in dag.tasks}
        values |= {"catchup": dag.schedule.catchup, **dag.arguments, "default_args": defaults, "tasks": tasks}
        return self.value(values)

    def task(self, dag: Dag, task: Task) -> dict[str, Any]:
        operator, arguments = task.operator, dict(task.arguments)
        if task.runs_engine and dag.runner:
            operator, arguments = dag.runner.as_operator(dag, task)
        name, modules = operators.homes(operator)
        if (known := operators.arguments(name, modules)) is not None:
            arguments = {key: value for key, value in arguments.items() if key in known}
        if task.upstream:
            arguments["dependencies"] = task.upstream
        module = modules[-1] if self.is_airflow_2 else modules[0]
        return {"operator": f"{module}.{name}", **arguments}


def _schedule(schedule: Schedule) -> Any:
    timetable = schedule.timetable
    if timetable is None:
        return schedule.cadence
    return {
        "__type__": f"airflow.timetables.interval.{timetable.name}",
        "__args__": [timetable.argument, *timetable.options.values()],
    }
