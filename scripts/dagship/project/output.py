"""The files in build/<env>/ that more than one stage writes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from dagship import files, secrets
from dagship.project.graph import Graph
from dagship.writers import graph_json

if TYPE_CHECKING:
    from dagship.project.comparison import Comparison


def write_graph(graph: Graph) -> None:
    files.write(graph.project.build / "graph.json", graph_json.render(graph.dags))


def write_dags(graph: Graph, content: Mapping[str, bytes]) -> None:
    files.write_tree(graph.project.build / "dags", content)
    write_graph(graph)


def write_plan(comparison: "Comparison") -> None:
    """The plan, and the build that it describes."""
    from dagship.delivery.releases import plan, record

    build, planned = comparison.project.build, comparison.plan
    write_dags(comparison.graph, comparison.content)
    files.write(build / "plan.json", secrets.mask(record.encode(planned).decode()))
    files.write(build / "plan.md", secrets.mask(plan.as_markdown(planned)))
