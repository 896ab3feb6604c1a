"""What the stages ask of an engine."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Protocol

from dagship import files
from dagship.config.settings import Settings
from dagship.engines.review import Review
from dagship.results import Report

# This text takes the place of a secret wherever a project is only parsed.
STAND_IN = "dagship_stand_in"
# Airflow's expressions stand for this day while a project is parsed. It is fixed, so the same files give the same graph.
PARSE_DAY = date(2000, 1, 1)


@dataclass(frozen=True)
class Runtime:
    """What an image needs in order to run the project."""

    dockerfile: str
    files: dict[str, bytes]
    build_args: dict[str, str] = field(default_factory=dict)


class Engine(Protocol):
    @property
    def name(self) -> str:
        """The project's name."""

    def validate(self) -> None:
        """Check what can be checked without starting the engine."""

    def compile(self) -> str:
        """Make or reuse the engine's graph, and say what it holds."""

    def fingerprint(self) -> str:
        """The hash of all that the engine's graph was made from."""

    def snapshot(self) -> dict[str, bytes]:
        """What a release keeps, so that a review can tell what changed since."""

    def locations(self) -> dict[str, str]:
        """Where each node is built."""

    def start_ahead(self, review: Review, stack: ExitStack) -> None:
        """Begin, in the background, work that `test` and `dry_run` will need. It ends with `stack` at the latest."""

    def test(self, review: Review | None, baseline: dict[str, bytes] | None) -> Report: ...

    def dry_run(self, review: Review, baseline: dict[str, bytes] | None) -> Report: ...

    def run(self, arguments: Sequence[str]) -> Report: ...

    def teardown(self, review: Review) -> list[str]:
        """Drop the review's schemas and return their names."""

    def sweep(self, review: Review, is_over: Callable[[str], bool]) -> list[str]:
        """Drop the schemas of each review of `review`'s scope whose id `is_over`, and return their names."""

    def runtime(self) -> Runtime:
        """What dagship's own Dockerfile needs in order to build the project's image."""

    def for_own_dockerfile(self) -> dict[str, bytes]:
        """Files that replace or join the project's own in its context."""


def private_dir(settings: Settings, name: str) -> Path:
    """For an engine's logs, caches and compiled SQL. They can hold secrets, and build/ becomes a CI artifact."""
    projects = files.cache_dir() / "projects"
    projects.mkdir(parents=True, exist_ok=True, mode=0o700)
    folder = projects / f"{files.fingerprint(settings.root)[:12]}-{settings.env}" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
