"""Every reader's piece joined into one checked graph, and that graph as the files that ship."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from dagship.errors import BadInput, Problem, Where
from dagship.graph import checks, connections
from dagship.graph.model import Dag, Pods
from dagship.readers import engine_dag, handwritten, ingestion
from dagship.stages.project import Project
from dagship.writers import airflow


@dataclass(frozen=True)
class Graph:
    project: Project
    dags: list[Dag]
    handwritten: dict[str, bytes]

    def with_ids(self, ids: Mapping[str, str]) -> "Graph":
        """Connections that `ids` lacks get a marked placeholder."""
        airbyte = self.project.settings.airbyte
        filled = {key: ids.get(key) or connections.placeholder(key) for key in (airbyte.connections if airbyte else ())}
        return replace(self, dags=connections.fill(self.dags, filled))

    def with_image(self, image: str) -> "Graph":
        dags = [
            replace(dag, runner=Pods(image, dag.runner.arguments)) if isinstance(dag.runner, Pods) else dag
            for dag in self.dags
        ]
        return replace(self, dags=dags)

    def files(self) -> dict[str, bytes]:
        settings = self.project.settings
        return {
            f"{dag.id}.py": airflow.render(dag, settings.root, settings.env).encode() for dag in self.dags
        } | self.handwritten


def read(project: Project, image: str | None, manifest: Path | None = None) -> Graph:
    engine_dag.check(project.settings)
    shipped = handwritten.read(project.root)
    dags = _engine_dags(project, image, manifest)
    problems = list(checks.problems(dags))
    for dag in dags:
        if f"{dag.id}.py" in shipped:
            where = Where(project.root / handwritten.FOLDER / f"{dag.id}.py")
            problems.append(
                Problem(f'the generated DAG "{dag.id}" needs this file\'s name', where, "Rename one of them.")
            )
    BadInput.raise_all(problems)
    return Graph(project, dags, shipped)


def _engine_dags(project: Project, image: str | None, manifest: Path | None) -> list[Dag]:
    if not (manifest or project.engine):
        syncs = ingestion.read(project.settings).before([])
        where = project.settings.where("airbyte", "tasks")
        return [engine_dag.assemble(project.settings, None, project.name, where, syncs, None, {})] if syncs else []
    from dagship.engines.dbt import manifest as manifests
    from dagship.engines.dbt.engine import DbtEngine
    from dagship.readers.dbt import dags

    engine = project.engine if (project.root / "dbt_project.yml").is_file() else None
    assert engine is None or isinstance(engine, DbtEngine)
    if manifest:
        loaded = manifests.load(manifest, project.root, engine.name if engine else None)
    else:
        assert engine
        loaded = engine.manifest
    return dags.read(project.settings, loaded, engine, image, has_dbt=manifest is None)
