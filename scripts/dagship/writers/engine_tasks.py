"""A DAG file's engine tasks, as a table and a loop. Python reads that several times faster than a call for each task."""

from collections.abc import Iterator, Sequence

from dagship.graph import templating
from dagship.graph.model import Task, TaskClass
from dagship.writers.imports import Imports
from dagship.writers.python import block, inline

_MANY_TASKS = 200
_PAUSE_COLLECTOR = """\
# So many new objects would set off a garbage collection of all of Airflow, which takes longer than making them.
was_collecting = gc.isenabled()
gc.disable()
try:"""
_RESUME_COLLECTOR = """\
finally:
    if was_collecting:
        gc.enable()"""


def definition(task_class: TaskClass, imports: Imports) -> Iterator[str]:
    imports.need("BaseOperator", "airflow.sdk", "airflow.models")
    imports.standard |= task_class.imports
    yield "\n".join(f"{name} = {block(value)}" for name, value in task_class.constants.items())
    yield task_class.source.strip()


def construction(tasks: Sequence[Task], task_class: TaskClass, imports: Imports) -> Iterator[str]:
    selections = [templating.selection(task.selection) for task in tasks]
    # One string loads faster than a list, but only arguments without spaces can be split out of it again.
    can_split = all(" ".join(selection).split() == selection for selection in selections)
    yield _table(tasks, [" ".join(selection) for selection in selections] if can_split else selections)

    lines, keywords = [], ["task_id=task_id", "dag=dag"]
    arguments = {task.id: task.arguments for task in tasks if task.arguments}
    if arguments:
        lines.append(f"SETTINGS = {block(arguments)}")
    if task_class.own_settings:
        lines.append(f"PODS = {block(task_class.own_settings)}")
    if groups := " ".join(sorted({task.group for task in tasks if task.group})):
        group = imports.need("TaskGroup", "airflow.sdk", "airflow.utils.task_group")
        lines.append(f"GROUPS = {{name: {group}(name, prefix_group_id=False, dag=dag) for name in {groups!r}.split()}}")
        keywords.append("task_group=GROUPS.get(task_id.rpartition('.')[0])")
    if arguments:
        keywords.append("**SETTINGS.get(task_id, {})")

    loop = [
        "for task_id, command, selection in TASKS:",
        f"    task = {task_class.name}({', '.join(keywords)})",
        f"    task.command = COMMANDS[command] + {'selection.split()' if can_split else 'selection'}",
    ]
    if task_class.own_settings:
        loop += ["    if task_id in PODS:", "        task.pod = POD | PODS[task_id]"]
    if len(tasks) >= _MANY_TASKS:
        imports.standard.add("import gc")
        loop = [_PAUSE_COLLECTOR, *(f"    {line}" for line in loop), _RESUME_COLLECTOR]
    yield "\n".join(lines + loop)


def _table(tasks: Sequence[Task], selections: Sequence[str | list[str]]) -> str:
    """Tasks share a few long commands, so each row names its command by number."""
    numbers: dict[tuple[str, ...], int] = {}
    rows = []
    for task, selection in zip(tasks, selections, strict=True):
        number = numbers.setdefault(task.program, len(numbers))
        rows.append(f"    ({task.id!r}, {number}, {selection!r}),")
    commands = [f"    {inline(templating.program(program))}," for program in numbers]
    heading = "# Each task's id, its command, and what it selects."
    return "\n".join(["COMMANDS = [", *commands, "]", heading, "TASKS = [", *rows, "]"])
