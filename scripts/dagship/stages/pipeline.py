"""The order of the stages: all of them for `dagship ci`, and those of each job of the CI templates."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dagship.errors import DagshipError, Refused
from dagship.forge import job
from dagship.project import Project, connections, uncommitted
from dagship.project.comparison import Overrides
from dagship.stages import (
    compile,
    dags,
    deploy,
    dry_run,
    image,
    merge,
    plan,
    publish,
    report,
    sweep,
    teardown,
    test,
    validate,
    verify,
)
from dagship.stages.outcome import Outcome, skipped

_NO_CREDENTIALS = "a merge request from a fork or from Dependabot has no credentials"


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str
    run: Callable[[], Outcome]
    # The steps that must have ended without failing. None stands for all the steps before this one.
    needs: tuple[str, ...] | None = None
    # Why this step cannot run here. Its check is then missing, which is not the same as having nothing to check.
    why_not: str | None = None


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    root: Path
    env: str
    # Work that was begun in the background ends with this at the latest.
    stack: ExitStack
    overrides: Overrides
    builder: str
    python: str | None
    review_id: str | None = None
    is_rehearsal: bool = False

    @cached_property
    def project(self) -> Project:
        """It is opened on first use, so that `validate` is the step that reports broken config."""
        return Project.open(self.root, self.env, is_rehearsal=self.is_rehearsal)

    def whole(self) -> list[Step]:
        """One run from start to end. It stops at the first failure, but still cleans up."""
        return [
            Step(name="validate", run=self._validate),
            Step(name="compile", run=lambda: self._compile(is_deploy=not self.is_rehearsal, has_review=True)),
            Step(name="test", run=self._test),
            Step(name="dry-run", run=self._dry_run),
            Step(name="teardown", run=self._teardown_unless_kept, needs=("compile",)),
            Step(name="image", run=self._image),
            Step(name="dags", run=lambda: dags.run(self.project)),
            Step(name="verify", run=self._verify),
            Step(name="connections", run=self._connections),
            *self._release(),
        ]

    def of_job(self, name: str) -> list[Step]:
        jobs = {
            "review": self._review,
            "report": self._report_after_kaniko,
            "teardown": self._close,
            "build": self._build,
            "deploy": self._release,
        }
        return jobs[name]()

    def _review(self) -> list[Step]:
        """Every check runs, whatever the others found, so that one comment shows all that is wrong."""
        current = job.current()
        why_not = _NO_CREDENTIALS if current.is_from_outside else None
        compiled = ("compile",)
        steps = [
            Step(name="validate", run=self._validate),
            Step(name="compile", run=lambda: self._compile(is_deploy=False, has_review=why_not is None)),
            Step(name="test", run=self._test, needs=compiled, why_not=why_not),
            Step(name="dry-run", run=self._dry_run, needs=compiled, why_not=why_not),
            Step(name="verify", run=self._verify, needs=compiled),
        ]
        if not current.is_unreviewed:
            return [
                *steps,
                Step(name="teardown", run=self._teardown_unless_kept, needs=compiled),
                Step(name="sweep", run=lambda: sweep.run(self.project), needs=compiled),
                Step(name="report", run=lambda: report.for_commit(self.root, self.env), needs=()),
            ]
        if not current.is_from_outside:
            steps.insert(0, Step(name="merge", run=lambda: merge.run(self.root, self.env, self.stack)))
        return [
            *steps,
            Step(name="image", run=self._image, needs=compiled),
            Step(name="plan", run=lambda: plan.check(self.project, self.overrides), needs=compiled, why_not=why_not),
            Step(name="report", run=lambda: report.run(self.root, self.env, kaniko_job="next"), needs=()),
        ]

    def _report_after_kaniko(self) -> list[Step]:
        return [Step(name="report", run=lambda: report.run(self.root, self.env, kaniko_job="ended"))]

    def _close(self) -> list[Step]:
        why_not = _NO_CREDENTIALS if job.current().is_from_outside else None
        return [Step(name="teardown", run=lambda: teardown.run(self.project, self._review_id), why_not=why_not)]

    def _build(self) -> list[Step]:
        """All that a deploy needs, made under the environment's own identity."""
        return [
            Step(name="validate", run=self._validate),
            Step(name="compile", run=lambda: self._compile(is_deploy=True, has_review=False)),
            Step(name="verify", run=self._verify),
            Step(name="image", run=self._image),
        ]

    def _release(self) -> list[Step]:
        return [
            Step(name="deploy", run=lambda: deploy.run(self.project, None, self.overrides)),
            Step(name="publish", run=lambda: publish.run(self.project, allow_dirty=self.overrides.allow_dirty)),
        ]

    @property
    def _review_id(self) -> str:
        return self.project.review(self.review_id).id

    def _validate(self) -> Outcome:
        # Airflow takes longest to install, so that begins first. Config that cannot be read is reported below.
        with suppress(DagshipError):
            verify.start_ahead(self.project, self.stack, self.python)
        return validate.run(self.root, self.env)

    def _compile(self, *, is_deploy: bool, has_review: bool) -> Outcome:
        project = self.project
        # A deploy that is bound to be refused is refused before any work is done for it.
        if is_deploy and not project.is_scratch:
            project.refuse_unreviewed("deploy")
            project.require_site()
            if not self.overrides.allow_dirty:
                Refused.raise_all(uncommitted.against_deploying(project))
        if has_review and project.engine:
            project.engine.start_ahead(project.review(self.review_id), self.stack)
        return compile.run(project)

    def _test(self) -> Outcome:
        return test.run(self.project, self._review_id)

    def _dry_run(self) -> Outcome:
        return dry_run.run(self.project, self._review_id)

    def _teardown_unless_kept(self) -> Outcome:
        if self.review_id or self.project.job.review_outlives_pipeline:
            return skipped(f"the review stays until `dagship teardown --review {self._review_id}`")
        return teardown.run(self.project, self._review_id)

    def _image(self) -> Outcome:
        return image.run(self.project, self.builder)

    def _verify(self) -> Outcome:
        return verify.run(self.project, self.python)

    def _connections(self) -> Outcome:
        return skipped(connections.why_not(self.project) or "the deploy upserts them, after all its checks")
