"""`debug/<node path>.out`: each task as it stands after references, decorators and waits."""

from collections.abc import Sequence
from typing import Any

import yaml

from dagship.config.tree import free
from dagship.graph.model import Dag, Task


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)
_Dumper.add_multi_representer(object, lambda dumper, value: dumper.represent_str(str(value)))


def render(dags: Sequence[Dag]) -> dict[str, bytes]:
    return {
        f"{dag.path}/{task.id}.out": yaml.dump(
            _values(dag, task), Dumper=_Dumper, allow_unicode=True, width=1000
        ).encode()
        for dag in dags
        for task in dag.tasks
    }


def _values(dag: Dag, task: Task) -> dict[str, Any]:
    values = {
        "operator": task.operator,
        **(free(task.values) if task.values else task.arguments),
        "dependencies": list(task.upstream),
    }
    if task.runs_engine:
        values |= {"operator": dag.engine, "command": list(task.command), "nodes": list(task.nodes)}
    elif task.values and "operator" not in task.values:
        values |= task.arguments
    return values | ({"original_dependencies": list(task.crossing)} if task.crossing else {})
