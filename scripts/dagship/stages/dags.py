"""Write the DAG files and graph.json."""

import shutil
from pathlib import Path

from dagship import files
from dagship.errors import count
from dagship.graph import lineage
from dagship.project import Project, graph, output
from dagship.project.graph import Graph
from dagship.stages.outcome import Outcome

# What each mode writes in build/<env>/.
_OUTPUT = {"native": "dags", "dagfactory": "dagfactory", "lineage": "lineage.html", "debug": "debug"}


def run(project: Project, mode: str = "native", manifest: Path | None = None, image: str | None = None) -> Outcome:
    if mode == "cleanup":
        return _clean_up(project)
    built = graph.current(project, manifest, image)
    project.report_unused_keys()
    output.write_graph(built)
    modes = list(_OUTPUT) if mode == "all" else [mode]
    for name in modes:
        _write_mode(built, name, project.build / _OUTPUT[name])
    tasks = sum(len(dag.tasks) for dag in built.dags)
    summary = f"{count(len(built.dags), 'DAG')} with {count(tasks, 'task')}"
    if built.handwritten:
        summary += f", and {count(len(built.handwritten), 'hand-written file')}"
    return Outcome(summary)


def _write_mode(built: Graph, mode: str, path: Path) -> None:
    settings = built.project.settings
    if mode == "native":
        files.write_tree(path, built.files())
    elif mode == "dagfactory":
        from dagship.engines import airflow_install
        from dagship.writers import dagfactory

        version = airflow_install.version(settings, airflow_install.package_list(settings))
        files.write_tree(path, dagfactory.render(built.dags, version) | built.handwritten)
    elif mode == "debug":
        from dagship.writers import debug

        files.write_tree(path, debug.render(built.dags))
    else:
        from dagship.writers import lineage as page

        items = lineage.whole(built.dags, built.engine_piece.items(), built.engine_piece.loads)
        name = built.project.name if built.project.has_project else built.dags[0].id
        files.write(path, page.render(items, f"{name} ({settings.env})", settings.root))


def _clean_up(project: Project) -> Outcome:
    removed = []
    for name in (*_OUTPUT.values(), "graph.json"):
        path = project.build / name
        if path.is_dir():
            shutil.rmtree(path)
        elif path.exists():
            path.unlink()
        else:
            continue
        removed.append(name)
    return Outcome(f"removed {', '.join(removed) or 'nothing'}")
