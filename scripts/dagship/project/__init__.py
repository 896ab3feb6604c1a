"""One project in one environment, as every stage starts from it.

The other modules of this package hold the work on a project that several stages share.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dagship import log
from dagship.config import describe, engine_files
from dagship.config import settings as config
from dagship.config.settings import Settings
from dagship.errors import BadInput, Problem, Refused, Where
from dagship.forge import job
from dagship.graph import ids
from dagship.project import engines

if TYPE_CHECKING:
    from dagship.delivery.git import Commit
    from dagship.delivery.releases.site import Site
    from dagship.engines.base import Engine
    from dagship.engines.review import Review


@dataclass(frozen=True)
class Project:
    settings: Settings
    # A rehearsal pushes and publishes nothing, and deploys into build/.
    is_rehearsal: bool = False

    @classmethod
    def open(cls, root: Path, env: str, *, is_rehearsal: bool = False) -> "Project":
        problems: list[Problem] = []
        settings = config.load(root.resolve(), env, problems)
        BadInput.raise_all(problems)
        return cls(settings, is_rehearsal)

    @property
    def root(self) -> Path:
        return self.settings.root

    @property
    def build(self) -> Path:
        return self.settings.build

    @property
    def has_engine(self) -> bool:
        return engine_files.detect(self.root) is not None

    @property
    def has_project(self) -> bool:
        """False in a folder that holds nothing of ours, as where only a manifest is given."""
        return self.has_engine or any((self.root / name).exists() for name in ("dags", "jobs", "config"))

    @cached_property
    def plugin(self) -> engines.Plugin | None:
        """The engine's entry in the table of engines."""
        return engines.open_project(self.settings)

    @property
    def engine(self) -> "Engine | None":
        """None for a project of YAML DAGs alone."""
        if self.plugin:
            return self.plugin.engine
        if self.settings.dbt.target_type or not self.has_project:
            fix = "Check --project-dir, or start a project with `dagship init`."
            raise BadInput("there is no dbt or Dataform project here", Where(self.root / "dbt_project.yml", 0), fix)
        return None

    @cached_property
    def name(self) -> str:
        """It is part of DAG ids, so it is not made unique. Records and reviews add where the project comes from."""
        if self.settings.airflow.project_name:
            return ids.legal(self.settings.airflow.project_name)
        if self.engine and self.engine.name:
            return ids.legal(self.engine.name)
        if self.commit and (origin := self.commit.folder or self.commit.repository):
            return ids.legal(Path(origin).name)
        return ids.legal(self.root.name)

    @cached_property
    def job(self) -> job.Job:
        return job.current()

    @cached_property
    def commit(self) -> "Commit | None":
        from dagship.delivery import git

        return git.head(self.root)

    def review(self, review_id: str | None) -> "Review":
        from dagship.engines.review import Review

        if review_id is not None and not review_id.strip():
            raise BadInput("the review's id is empty", fix="Give --review a merge request's number or a name.")
        # This goes into the hash of the schemas' names, so that projects of one name never share or drop each other's.
        scope = f"{self.settings.env} of {self.commit.origin}" if self.commit else self.settings.env
        return Review(self.name, scope, review_id or self.job.review_id)

    @cached_property
    def site(self) -> "Site | None":
        from dagship.delivery.releases.owner import Owner
        from dagship.delivery.releases.site import Site

        owner = None if self.is_scratch else Owner(self.name, self.root, self.commit, self._builds_any_of)
        return Site.of(self.settings, self.name, owner=owner, is_rehearsal=self.is_rehearsal)

    def _builds_any_of(self, names: Collection[str]) -> bool:
        """Whether this project's build has a DAG file with one of these names."""
        from dagship.delivery.releases import dag_ids
        from dagship.project import graph, image_choice

        image = image_choice.choose(self, None)
        built = graph.read(self, image.text if image else None)
        if any(f"{dag.id}.py" in names for dag in built.dags):
            return True
        scripts = {name: source for name, source in built.handwritten.items() if name.endswith(".py")}
        # Projects often have a helper module of the same name, so files that visibly define a DAG decide.
        dag_files = [name for name, source in scripts.items() if dag_ids.defined_in(source)]
        if dag_files or built.dags:
            return any(name in names for name in dag_files)
        return any(name in names for name in scripts)

    def require_site(self) -> "Site":
        if self.site is None:
            fix = f"Set dags_path in config/{self.settings.env}/airflow.yml."
            raise BadInput(f"{self.settings.env} has no place for its DAGs", self.settings.where("airflow"), fix)
        return self.site

    @property
    def is_scratch(self) -> bool:
        """Whether a deploy only goes into build/."""
        return self.is_rehearsal or (self.settings.is_local and not self.settings.airflow.dags_path)

    def shown(self, place: str) -> str:
        return place.removeprefix(f"{self.root}/")

    def refuse_unreviewed(self, action: str) -> None:
        if self.job.is_unreviewed:
            raise Refused(f"a merge request may not {action}", fix="Merge it first.")

    def report_unused_keys(self) -> None:
        for problem in describe.without_effect(self.settings):
            log.warn(*problem)
