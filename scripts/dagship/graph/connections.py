"""`${KEY}` in task arguments: the ids of Airbyte connections."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from dagship.config.jinja import map_text
from dagship.graph.model import Dag

REFERENCE = re.compile(r"\$\{\s*([\w.-]+)\s*\}")


def placeholder(key: str) -> str:
    return f"dagship-placeholder-{key}"


def fill(dags: Sequence[Dag], ids: Mapping[str, str]) -> list[Dag]:
    """Replace each `${KEY}` that `ids` has. Other names, such as a shell's `${HOME}`, stay as they are."""
    if not ids:
        return list(dags)

    def change(text: str) -> str:
        return REFERENCE.sub(lambda match: ids.get(match[1], match[0]), text) if "${" in text else text

    filled = []
    for dag in dags:
        tasks = []
        for task in dag.tasks:
            if task.arguments:
                task = task._replace(arguments=map_text(task.arguments, change))
            tasks.append(task)
        filled.append(replace(dag, tasks=tuple(tasks)))
    return filled
