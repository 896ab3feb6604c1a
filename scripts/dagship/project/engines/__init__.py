"""The table of engines. An entry joins an engine to the reader of its graph and to its publications."""

from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Protocol

from dagship.config import engine_files
from dagship.config.settings import Settings

if TYPE_CHECKING:
    from dagship.engines.base import Engine
    from dagship.errors import Problem
    from dagship.project import Project
    from dagship.readers.piece import Piece

# By the engine's name in config/engine_files.py, the module whose `open_project` gives its Plugin. A command imports
# only the one that it needs.
_MODULES = {"dbt": "dagship.project.engines.dbt", "dataform": "dagship.project.engines.dataform"}


class Plugin(Protocol):
    @property
    def engine(self) -> "Engine":
        """What compiles the project and reaches its warehouse."""

    @property
    def publications(self) -> Mapping[str, Callable[["Project"], str]]:
        """By name, a function that makes a publication and says what it did."""

    def read_graph(self, name: str, image: str | None) -> "Piece":
        """Compile the project if need be, and give its DAGs. `name` is the id of a DAG that config does not name."""

    def input_files(self) -> Iterable[str]:
        """The files that a build reads, named from the project's folder."""

    def output_folders(self) -> list[str]:
        """The folders that the project tells its engine to write to."""

    def exposed_in_files(self) -> list["Problem"]:
        """The credentials that are typed into the project's files."""

    def exposed_in_login(self, *, is_in_image: bool) -> list["Problem"]:
        """The credentials that are typed into the warehouse's login, and that would reach a DAG or an image."""

    def is_version(self, fingerprint: str | None) -> bool:
        """Whether a release that recorded this fingerprint was built from the project as it is now."""


def open_project(settings: Settings) -> Plugin | None:
    """None where the folder holds no engine's project."""
    detected = engine_files.detect(settings.root)
    if detected is None:
        return None
    plugin: Plugin = import_module(_MODULES[detected.engine]).open_project(settings, detected.file)
    return plugin
