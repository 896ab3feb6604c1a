"""`debug/<node path>.out`: each task as it stands after references, decorators and waits."""

from collections.abc import Sequence
from typing import Any

import yaml

from dagship.config.tree import free
from dagship.graph.model import Dag, Task


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    """Text of several lines, such as SQL, is written as a block."""
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_multi_representer(object, lambda dumper, value: dumper.represent_str(str(value)))


def render(dags: Sequence[Dag]) -> dict[str, bytes]:
    content = {}
    for dag in dags:
        for task in dag.tasks:
            text = yaml.dump(_values(dag, task), Dumper=_Dumper, allow_unicode=True, width=1000)
            content[f"{dag.path}/{task.id}.out"] = text.encode()
    return content


def _values(dag: Dag, task: Task) -> dict[str, Any]:
    given = free(task.values) if task.values else task.arguments
    values = {"operator": task.operator, **given, "dependencies": list(task.upstream)}
    if task.runs_engine:
        values |= {"operator": dag.engine, "command": list(task.command), "nodes": list(task.nodes)}
    elif task.values and "operator" not in task.values:
        values |= task.arguments
    if task.crossing:
        values["original_dependencies"] = list(task.crossing)
    return values
