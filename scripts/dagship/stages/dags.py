"""Write the DAG files and graph.json."""

from collections.abc import Mapping
from pathlib import Path

from dagship import files
from dagship.errors import BadInput, count
from dagship.stages import connection_ids, graph, images
from dagship.stages.graph import Graph
from dagship.stages.project import Outcome, Project
from dagship.writers import graph_json


def run(project: Project, mode: str = "native", manifest: Path | None = None, image: str | None = None) -> Outcome:
    built = current(project, manifest, image)
    project.report_unused_keys()
    write(built)
    tasks = sum(len(dag.tasks) for dag in built.dags)
    others = f", and {count(len(built.handwritten), 'hand-written file')}" if built.handwritten else ""
    return Outcome(f"{count(len(built.dags), 'DAG')} with {count(tasks, 'task')}{others}")


def current(project: Project, manifest: Path | None = None, image: str | None = None) -> Graph:
    """The graph with the image and ids that earlier stages recorded."""
    choice = images.choose(project, image, has_engine=manifest is None)
    built = graph.read(project, choice.text if choice else None, manifest)
    if not built.dags and not built.handwritten:
        raise BadInput("the project has no DAG", fix="Add one under dags/ or jobs/.")
    return built.with_ids(connection_ids.recorded(project))


def write(built: Graph, content: Mapping[str, bytes] | None = None) -> Mapping[str, bytes]:
    content = content or built.files()
    files.write_tree(built.project.build / "dags", content)
    files.write(built.project.build / "graph.json", graph_json.render(built.dags))
    return content
