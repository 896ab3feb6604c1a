"""A build beside what is live: what `plan` shows and what `deploy` acts on."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING

from dagship import files, log
from dagship.delivery.airbyte import changes, wanted
from dagship.delivery.releases import guards, outline
from dagship.delivery.releases.plan import ImageChange, Plan
from dagship.delivery.releases.record import Outline, Release, UnusableArchive
from dagship.delivery.releases.survey import FileChanges, Survey
from dagship.errors import Problem, Where
from dagship.graph import needs
from dagship.project import Project, behind, connections, image_choice, publications, uncommitted
from dagship.project.graph import Graph
from dagship.readers import handwritten

if TYPE_CHECKING:
    from dagship.delivery.airbyte.upsert import Upsert


@dataclass(frozen=True)
class Overrides:
    adopt: bool = False
    replace: bool = False
    allow_older: bool = False
    allow_dirty: bool = False


@dataclass(frozen=True)
class Comparison:
    project: Project
    # This graph still lacks the connections' ids and the live release's dates. `graph` has both.
    unfilled: Graph
    image: image_choice.Choice | None
    survey: Survey
    upsert: "Upsert | None"
    overrides: Overrides
    # These are the connections' ids after Airbyte has been changed, and None before.
    final_ids: dict[str, str] | None = None

    @property
    def live(self) -> Release | None:
        return self.survey.state.record.release if self.survey.state.record else None

    @cached_property
    def connections(self) -> list[changes.Change]:
        if self.upsert:
            return self.upsert.changes
        known = self.survey.state.connections
        if connections.why_not(self.project):
            return changes.with_left([], known)
        return changes.against_record(wanted.as_typed(self.project.settings), known)

    @cached_property
    def ids(self) -> dict[str, str]:
        if self.upsert:
            return self.final_ids or self.upsert.ids
        staying = [change for change in self.connections if change.action in ("update", "unchanged")]
        return {change.key: change.id for change in staying if change.id}

    @cached_property
    def graph(self) -> Graph:
        return self.unfilled.with_ids(self.ids).with_dates(self.live.dates if self.live else {})

    @cached_property
    def content(self) -> dict[str, bytes]:
        return self.graph.files()

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {name: files.sha256(data) for name, data in self.content.items()}

    @cached_property
    def files(self) -> FileChanges:
        return self.survey.compare(self.content)

    @cached_property
    def outline(self) -> Outline:
        return outline.of(self.graph.dags, self.project.engine.locations() if self.project.engine else {})

    @cached_property
    def is_dirty(self) -> bool:
        return not self.project.is_scratch and bool(uncommitted.changes(self.project))

    @cached_property
    def history_problem(self) -> Problem | None:
        return guards.history(self.survey.state.record, self.project.root, self.project.commit)

    @cached_property
    def repairs_archive(self) -> bool:
        """A new release brings its own archive. Otherwise this build is the live release, and can stand in for it."""
        if self.live is None or self.is_new_release:
            return False
        try:
            return self.survey.site.archive(self.survey.state, self.live, "files", "engine").files != self.content
        except UnusableArchive:
            return True

    @property
    def is_new_release(self) -> bool:
        engine, live = self.project.engine, self.live
        ours = (
            self.image.text if self.image else None,
            self.ids,
            engine.fingerprint() if engine else None,
            self.project.is_rehearsal,
        )
        if live is None or self.hashes != self.survey.recorded:
            return True
        if ours != (live.image, live.connections, live.engine, live.is_rehearsal):
            return True
        # Once uncommitted changes have been committed, the same files make a release that is no longer marked dirty.
        return live.is_dirty and not self.is_dirty

    @property
    def has_changes(self) -> bool:
        in_airbyte = any(change.action not in ("unchanged", "left") for change in self.connections)
        in_folder = bool(self.files.add or self.files.change or self.files.delete)
        return self.is_new_release or in_airbyte or in_folder or self.repairs_archive

    @cached_property
    def refusals(self) -> list[Problem]:
        project, survey = self.project, self.survey
        problems = []
        if not self.graph.dags and not any(name.endswith(".py") for name in self.content):
            problems.append(
                Problem("the build has no DAG, so a deploy would only delete", fix="Check --project-dir and --env.")
            )
        problems += self._unreachable_project()
        if project.is_scratch:
            return problems
        problems += self._replaced_vars()
        problems += self._ignored_live_files()
        if not self.overrides.adopt:
            problems += guards.ownership(survey, self.files)
        if not self.overrides.adopt or survey.site.dags_address.is_in_composer:
            problems += guards.duplicate_dags(survey, self.files, self.content)
        if not self.overrides.allow_older and self.history_problem:
            problems.append(self.history_problem)
        if not self.overrides.allow_dirty:
            problems += uncommitted.against_deploying(project)
        if not self.overrides.replace:
            problems += connections.replacements(project, self.connections)
        new_dag_ids = [dag.id for dag in self.graph.dags if f"{dag.id}.py" not in survey.recorded]
        problems += guards.old_loaders(survey, new_dag_ids)
        return problems

    def _replaced_vars(self) -> list[Problem]:
        settings = self.project.settings
        if settings.is_local:
            return []
        names = [name for name, value in settings.project_vars.items() if settings.vars[name] != value]
        if not names:
            return []
        message = f'the global var "{names[0]}" replaces the project\'s, but only on this machine'
        return [Problem(message, settings.global_tree["vars"].at[names[0]], "Remove it, or deploy from CI.")]

    def _unreachable_project(self) -> list[Problem]:
        """Tasks on the worker need the project itself, and a deploy brings only DAG files."""
        project, settings = self.project, self.project.settings
        if all(dag.runner.has_project for dag in self.graph.dags if dag.runner):
            return []
        where = settings.where("execution_env", "type")
        fix = "Set an image in execution_env.yml, or say where the worker has the project: project_dir_path and profile_dir_path."
        if self.survey.site.dags_address.scheme and not settings.worker_has_project:
            return [Problem("only DAG files are uploaded, so the worker would not have the project", where, fix)]
        if project.job.forge and not project.is_scratch and not settings.dbt.project_dir_path:
            if project.job.is_disposable:
                return [Problem("the tasks would run this job's checkout, which ends with the job", where, fix)]
            log.warn("the tasks will run this job's checkout, which a later job on this runner replaces", where, fix)
        return []

    def _ignored_live_files(self) -> list[Problem]:
        """A file that is still in the project was not removed on purpose."""
        paths = [self.project.root / handwritten.FOLDER / name for name in self.files.delete]
        message = "this file is live, and would be deleted because an ignore list names it"
        fix = "Take it off the list, or delete it here too."
        return [Problem(message, Where(path, 0), fix) for path in paths if path.is_file()]

    @property
    def _commit_missing_from_branch(self) -> str | None:
        """A merge request is not refused for being behind, since it is its merge that deploys."""
        if not self.project.job.is_unreviewed:
            return None
        return behind.missing_commit(self.project, self.survey.state.record)

    def _live_outline(self) -> Outline:
        if not self.is_new_release:
            return self.outline
        if self.live is None:
            return Outline()
        try:
            return self.survey.site.archive(self.survey.state, self.live).outline
        except UnusableArchive as error:
            log.warn(f"{error}, so every DAG is shown as new")
            return Outline()

    @cached_property
    def plan(self) -> Plan:
        site, live, engine = self.survey.site, self.live, self.project.engine
        before = self._live_outline()
        needed = needs.of(self.graph.dags, self.graph.handwritten)
        return Plan(
            project=site.project,
            env=site.env,
            dags_path=site.dags.url,
            live_release=live.id if live else None,
            has_changes=self.has_changes,
            dags=outline.dag_changes(before, self.outline, self.graph.dags, datetime.now(UTC)),
            moves=outline.moves(before, self.outline),
            image=ImageChange(
                before=live.image if live else None,
                after=self.image.text if self.image else None,
                is_pinned=bool(self.image and self.image.is_pinned),
            ),
            connections=self.connections,
            connections_compared_with="airbyte" if self.upsert else "record",
            files=self.files,
            engine_changed=bool(live and engine and engine.fingerprint() != live.engine),
            needs={kind: list(names) for kind, names in asdict(needed).items()},
            publications=list(publications.configured(self.project.settings).values()),
            refusals=[problem.message for problem in self.refusals],
            repairs_archive=self.repairs_archive,
            missing_commit=self._commit_missing_from_branch,
        )
