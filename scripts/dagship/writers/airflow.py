"""A DAG as one standalone Python file, for Airflow 2.11 and 3."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dagship.graph import operators
from dagship.graph.model import Dag, Imported, Task, UpstreamRun
from dagship.writers import engine_tasks, support
from dagship.writers.imports import Imports
from dagship.writers.python import Code, block, call, inline

_LINK = """\
# Edges are set by id: `>>` hashes the whole DAG for each one, which is quadratic.
for task_id, upstream in UPSTREAM.items():
    for other in upstream.split():
        dag.task_dict[task_id].upstream_task_ids.add(other)
        dag.task_dict[other].downstream_task_ids.add(task_id)"""


def render(dag: Dag, root: Path, env: str) -> str:
    file = _File(dag)
    # The body comes first, because writing it is what finds the imports.
    body = [*file.definitions(), *file.construction()]
    source = dag.where.path.relative_to(root) if dag.where.path.is_relative_to(root) else dag.where.path.name
    parts = [
        f"# Airflow DAG {dag.id}, written by dagship from {str(source)!r} for {env!r}.\n",
        "# Change the source: the next deploy replaces this file.\n",
        file.imports.text(),
    ]
    follows_definition = False
    for paragraph in body:
        # As PEP 8 has it, two blank lines stand around a class or a function.
        is_definition = paragraph.startswith(("class ", "def "))
        parts += ["\n\n" if is_definition or follows_definition else "\n", paragraph, "\n"]
        follows_definition = is_definition
    return "".join(parts)


class _File:
    def __init__(self, dag: Dag) -> None:
        self.dag = dag
        self.imports = Imports()
        self._engine_tasks = dag.engine_tasks
        self._task_class = dag.runner.task_class(dag) if dag.runner and self._engine_tasks else None

    def definitions(self) -> Iterator[str]:
        """The classes and functions that this DAG's tasks need, and no others."""
        dag = self.dag
        if self._task_class:
            yield from engine_tasks.definition(self._task_class, self.imports)
        if dag.failure_handlers:
            self.imports.standard.add("from functools import partial")
            yield f"FAILURE_HANDLERS = {block(support.handler_table(dag))}"
            yield support.snippet("notify")
        if any(task.waits_for for task in dag.tasks):
            yield support.snippet("upstream_run")
        if any(map(_may_have_other_keys, dag.tasks)):
            self.imports.standard |= {"from functools import cache", "from inspect import signature"}
            yield support.snippet("add_task")

    def construction(self) -> Iterator[str]:
        dag = self.dag
        arguments = self._dag_arguments()
        yield "dag = " + call(self.imports.need("DAG", "airflow.sdk", "airflow.models"), arguments)
        if operator_tasks := dag.operator_tasks:
            yield "\n".join(map(self._operator_task, operator_tasks))
        if self._task_class:
            yield from engine_tasks.construction(self._engine_tasks, self._task_class, self.imports)
        if edges := [f"    {task.id!r}: {' '.join(task.upstream)!r}," for task in dag.tasks if task.upstream]:
            yield "\n".join(["UPSTREAM = {", *edges, "}", _LINK])

    def _dag_arguments(self) -> dict[str, Any]:
        dag, schedule = self.dag, self.dag.schedule
        arguments = {"dag_id": dag.id, "schedule": self._schedule(), "start_date": schedule.start}
        if schedule.end:
            arguments["end_date"] = schedule.end
        arguments |= {"catchup": schedule.catchup, **dag.arguments}
        default_args = self._with_code(dag.default_args)
        if dag.failure_handlers:
            default_args["on_failure_callback"] = Code("partial(notify, handlers=FAILURE_HANDLERS)")
        if default_args:
            arguments["default_args"] = default_args
        return arguments

    def _schedule(self) -> Any:
        timetable = self.dag.schedule.timetable
        if timetable is None:
            return self.dag.schedule.cadence
        name = self.imports.need(timetable.name, "airflow.sdk", "airflow.timetables.interval")
        options = [f"{key}={inline(value)}" for key, value in timetable.options.items()]
        return Code(f"{name}({', '.join([inline(timetable.argument), *options])})")

    def _operator_task(self, task: Task) -> str:
        name, modules = operators.homes(task.operator)
        operator = self.imports.need(name, *modules)
        arguments = {"task_id": task.id, **self._with_code(task.arguments), "dag": Code("dag")}
        if _may_have_other_keys(task):
            return call("add_task", arguments, operator)
        return call(operator, arguments)

    def _with_code(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """`arguments`, with Python source in place of each one that stands for a function."""
        converted = dict(arguments)
        for key, value in arguments.items():
            if isinstance(value, UpstreamRun):
                converted[key] = Code(support.upstream_run_call(value))
            elif isinstance(value, Imported):
                module, _, name = value.path.rpartition(".")
                converted[key] = Code(self.imports.need(name, module))
        return converted


def _may_have_other_keys(task: Task) -> bool:
    """A YAML task can hold values that only other tasks refer to. Only Airflow knows which ones its operator takes."""
    if not task.values:
        return False
    known = operators.arguments(*operators.homes(task.operator)) or frozenset()
    return not task.arguments.keys() <= known
