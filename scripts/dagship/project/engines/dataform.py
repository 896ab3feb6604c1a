"""Dataform's entry in the table of engines."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dagship.config import shipped_secrets
from dagship.config.settings import Settings
from dagship.engines.dataform import stage
from dagship.engines.dataform.engine import DataformEngine
from dagship.errors import BadInput, Problem
from dagship.project import Project
from dagship.readers import dataform
from dagship.readers.piece import Piece


@dataclass(frozen=True)
class DataformPlugin:
    settings: Settings
    engine: DataformEngine
    publications: Mapping[str, Callable[[Project], str]] = field(default_factory=dict)

    def read_graph(self, name: str, image: str | None) -> Piece:
        settings, engine = self.settings, self.engine
        if settings.airflow.dags:
            fix = "For Dataform, set `tags` in dataform.yml."
            raise BadInput("`dags` selects with dbt", settings.where("airflow", "dags"), fix)
        graph = engine.graph
        if image:
            program = ("node", "/dataform/run.js", "run", *stage.timeouts(engine.project))
        else:
            engine.parser.prepare()
            program = engine.parser.command("run")
        return dataform.read(settings, engine.project, graph, program=program, name=name, image=image)

    def input_files(self) -> Iterable[str]:
        return self.engine.project.sources

    def output_folders(self) -> list[str]:
        return []

    def exposed_in_files(self) -> list[Problem]:
        return shipped_secrets.in_dataform(self.settings, self.engine.project.sources)

    def exposed_in_login(self, *, is_in_image: bool) -> list[Problem]:
        """Dataform logs in with the credentials of the machine that it runs on."""
        return []

    def is_version(self, fingerprint: str | None) -> bool:
        # The records of dagship 0.1.0 hold the hash of the compile's inputs.
        return fingerprint in (self.engine.fingerprint(), self.engine.inputs)


def open_project(settings: Settings, file: Path) -> DataformPlugin:
    return DataformPlugin(settings, DataformEngine(settings, file))
