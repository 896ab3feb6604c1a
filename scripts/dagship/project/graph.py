"""Every reader's piece joined into one checked graph, and that graph as the files that ship."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from dagship import log
from dagship.config import shipped_secrets
from dagship.errors import BadInput, Problem, Refused, Where, collect, some
from dagship.graph import checks, connections, live_dates
from dagship.graph.model import Dag
from dagship.project import Project, connection_ids, exposure, image_choice
from dagship.readers import engine_dag, handwritten, ingestion
from dagship.readers.piece import Piece
from dagship.writers import airflow

if TYPE_CHECKING:
    from dagship.readers.yaml.assembly import YamlDags


@dataclass(frozen=True)
class Graph:
    project: Project
    dags: list[Dag]
    handwritten: dict[str, bytes]
    engine_piece: Piece

    def with_ids(self, ids: Mapping[str, str]) -> "Graph":
        """Connections that `ids` lacks get a marked placeholder."""
        airbyte = self.project.settings.airbyte
        keys = airbyte.connections if airbyte else ()
        filled = {key: ids.get(key) or connections.placeholder(key) for key in keys}
        return replace(self, dags=connections.fill(self.dags, filled))

    def with_dates(self, live: live_dates.Dates) -> "Graph":
        return replace(self, dags=live_dates.keep(self.dags, live))

    def with_image(self, image: str) -> "Graph":
        dags = [replace(dag, runner=dag.runner.with_image(image)) if dag.runner else dag for dag in self.dags]
        return replace(self, dags=dags)

    def files(self) -> dict[str, bytes]:
        settings = self.project.settings
        generated = {f"{dag.id}.py": airflow.render(dag, settings.root, settings.env).encode() for dag in self.dags}
        return generated | self.handwritten


def read(project: Project, image: str | None, manifest: Path | None = None) -> Graph:
    _refuse_typed_out_secrets(project, has_engine=manifest is None)
    problems: list[Problem] = []
    shipped = {}
    piece = Piece()
    with collect(problems):
        shipped = read_handwritten(project)
    from_yaml = read_yaml(project)
    with collect(problems):
        engine_dag.check(project.settings)
        piece = _engine_piece(project, image, manifest)
    if problems:
        if from_yaml:
            problems += from_yaml.problems
        BadInput.raise_all(problems)
    dags = from_yaml.join(piece.dags, piece.items()) if from_yaml else piece.dags
    problems += checks.problems(dags)
    for dag in dags:
        if f"{dag.id}.py" in shipped:
            where = Where(project.root / handwritten.FOLDER / f"{dag.id}.py")
            message = f'the generated DAG "{dag.id}" needs this file\'s name'
            problems.append(Problem(message, where, "Rename one of them."))
    BadInput.raise_all(problems)
    Refused.raise_all(exposure.in_handwritten(project, shipped) + exposure.in_dags(project, dags))
    return Graph(project, dags, shipped, piece)


def current(project: Project, manifest: Path | None = None, image: str | None = None) -> Graph:
    """The graph with the image and ids that earlier stages recorded."""
    choice = image_choice.choose(project, image, has_engine=manifest is None)
    built = read(project, choice.text if choice else None, manifest)
    if not built.dags and not built.handwritten:
        raise BadInput("the project has no DAG", fix="Add one under dags/ or jobs/.")
    return built.with_ids(connection_ids.recorded(project))


def _refuse_typed_out_secrets(project: Project, *, has_engine: bool) -> None:
    problems = shipped_secrets.in_settings(project.settings)
    # A mistake in these files is reported with the others, when the engine reads them.
    with suppress(BadInput):
        if has_engine:
            problems += exposure.in_login(project)
    Refused.raise_all(problems)


def read_handwritten(project: Project) -> dict[str, bytes]:
    """The hand-written files that neither git nor gcloud is told to leave out. Docker's lists apply only to images."""
    shipped = handwritten.read(project.root)
    if not shipped:
        return shipped
    from dagship.system import ignores

    ignored = ignores.Ignores(project.root, [ignores.GIT, ignores.GCLOUD])
    left_out = {name for name in shipped if f"{handwritten.FOLDER}/{name}" in ignored}
    if left_out:
        log.warn(
            f"not shipped, because git or gcloud is told to ignore them: {some(left_out)}",
            Where(project.root / handwritten.FOLDER, 0),
        )
    return {name: data for name, data in shipped.items() if name not in left_out}


def has_yaml(project: Project) -> bool:
    return any((project.root / name).is_dir() for name in ("dags", "jobs"))


def read_yaml(project: Project) -> "YamlDags | None":
    if not has_yaml(project):
        return None
    from dagship.readers.yaml.assembly import YamlDags

    def commit_time() -> datetime:
        return datetime.fromtimestamp(project.commit.time, UTC) if project.commit else datetime.now(UTC)

    return YamlDags(project.settings, commit_time)


def _engine_piece(project: Project, image: str | None, manifest: Path | None) -> Piece:
    settings = project.settings
    if manifest:
        from dagship.project.engines import dbt_graph

        return dbt_graph.of_manifest(settings, manifest, image)
    if project.engine and project.plugin:
        return project.plugin.read_graph(project.name, image)
    # With no engine, Airbyte's syncs get a DAG of their own.
    syncs = ingestion.read(settings).before([])
    if not syncs:
        return Piece()
    where = settings.where("airbyte", "tasks")
    return Piece([engine_dag.assemble(settings, None, name=project.name, where=where, tasks=syncs)])
