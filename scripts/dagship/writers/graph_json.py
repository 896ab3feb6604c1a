"""graph.json, the public form of the graph."""

from collections.abc import Sequence

import msgspec

from dagship.graph.model import Dag


def render(dags: Sequence[Dag]) -> bytes:
    return msgspec.json.encode(
        {
            "dags": [
                {
                    "id": dag.id,
                    "tasks": [
                        {"id": task.id, "upstream": task.upstream, "nodes": task.nodes, "command": task.command}
                        for task in dag.tasks
                    ],
                }
                for dag in dags
            ]
        }
    )
