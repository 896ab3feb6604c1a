"""dbt's entry in the table of engines."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dagship.config.settings import Settings
from dagship.engines.dbt.engine import DbtEngine
from dagship.engines.dbt.project import PROJECT_FILE, DbtProject
from dagship.errors import Problem
from dagship.project import Project
from dagship.project.engines import dbt_graph
from dagship.readers.piece import Piece

_OUTPUT_KEYS = ("target-path", "log-path", "packages-install-path")


@dataclass(frozen=True)
class DbtPlugin:
    settings: Settings
    engine: DbtEngine

    @property
    def publications(self) -> Mapping[str, Callable[[Project], str]]:
        from dagship.project.engines import dbt_publications

        return {name: partial(make, self.engine) for name, make in dbt_publications.BY_NAME.items()}

    def read_graph(self, name: str, image: str | None) -> Piece:
        return dbt_graph.of_project(self.settings, self.engine, image)

    def input_files(self) -> Iterator[str]:
        """A local package counts if it lies inside the project's folder."""
        root, project = self.settings.root, self.engine.project
        yield from project.sources()
        for package in project.declared_packages():
            folder = (root / str(package.get("local", ""))).resolve()
            if root in folder.parents and (folder / PROJECT_FILE).is_file():
                for name in DbtProject.read(folder).sources():
                    yield f"{folder.relative_to(root)}/{name}"

    def output_folders(self) -> list[str]:
        folders = [self.engine.project.get(key) for key in _OUTPUT_KEYS]
        return [os.path.normpath(str(folder)) for folder in folders if folder]

    def exposed_in_files(self) -> list[Problem]:
        return self.engine.project.typed_out_secrets()

    def exposed_in_login(self, *, is_in_image: bool) -> list[Problem]:
        """A worker reads a profiles.yml of its own, so the project's matters only where an image takes it."""
        if not (self.settings.dbt.target_type or is_in_image):
            return []
        return self.engine.compiler.profile.exposed(self.settings)

    def is_version(self, fingerprint: str | None) -> bool:
        # The records of dagship 0.1.0 hold the hash of the parse's inputs.
        return fingerprint in (self.engine.fingerprint(), self.engine.compiler.inputs)


def open_project(settings: Settings, file: Path) -> DbtPlugin:
    return DbtPlugin(settings, DbtEngine(settings))
