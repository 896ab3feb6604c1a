"""graph.json, the public form of the graph."""

from collections.abc import Sequence

import msgspec

from dagship.graph.model import Dag


def render(dags: Sequence[Dag]) -> bytes:
    described = []
    for dag in dags:
        tasks = [
            {"id": task.id, "upstream": task.upstream, "nodes": task.nodes, "command": task.command}
            for task in dag.tasks
        ]
        described.append({"id": dag.id, "tasks": tasks})
    return msgspec.json.encode({"dags": described})
