"""dbt bound to one profile."""

import json
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dagship import files, log, secrets
from dagship.config.dbt import Dbt
from dagship.engines.base import STAND_IN
from dagship.engines.dbt import events, failures, flags, run_results, unguarded
from dagship.engines.dbt.events import Answer
from dagship.engines.dbt.manifest import Manifest, load
from dagship.engines.dbt.profile import Profile
from dagship.engines.dbt.session import Session
from dagship.engines.guard.judge import Guard
from dagship.engines.review import Review
from dagship.errors import BadInput, DagshipError, Refused, Where
from dagship.results import Result

PARSE_CACHE = "partial_parse.msgpack"
_MOST_LISTED = 10
_GUARD_FIX = (
    "Write to {{ this }} or into target.schema. If that is not possible, list the hook under review_skip_hooks, "
    "or the statement under review_allow, in dbt.yml."
)


def vars_argument(variables: Mapping[str, Any]) -> tuple[str, ...]:
    return ("--vars", json.dumps(variables, ensure_ascii=False, sort_keys=True)) if variables else ()


@dataclass(frozen=True)
class Target:
    """Each target has a folder of its own, so that its parse cache stays valid."""

    program: str
    root: Path
    folder: Path
    profile: Profile
    # These are dbt's vars, which it gets through `--vars`.
    variables: Mapping[str, Any]
    env: Mapping[str, str]
    # The project's files read these environment variables.
    used_variables: Collection[str] = ()
    overrides: flags.Overrides = field(default_factory=lambda: flags.FOR_CHECKS)
    session: Session | None = None
    # The guard limits what commands may write. Without one they may write anything, but `compile` may only read.
    guard: Guard | None = None
    # If this names a review, each node is moved into it, whatever schema the project gives the node.
    moved_into: str | None = None

    def guarded(self, settings: Dbt, *reviews: Review) -> "Target":
        """Return this target, able to write only inside `reviews`. With no review it can only read."""
        guard = Guard(reviews, allowed=tuple(settings.review_allow), skipped_hooks=tuple(settings.review_skip_hooks))
        return replace(self, guard=guard)

    @property
    def output(self) -> Path:
        return self.folder / "target"

    @contextmanager
    def kept_open(self) -> Iterator["Target"]:
        """Yield this target, with one dbt process for all its commands."""
        if self.session:
            yield self
            return
        files.write(self.folder / "profiles.yml", self.profile.text())
        log_file = self.folder / "logs" / "dbt.log"
        with closing(Session(self.program, self.root, log_file, self.profile.adapter)) as session:
            yield replace(self, session=session)

    def _environment(self) -> dict[str, str]:
        defaults = {
            "DBT_USE_COLORS": str(sys.stdout.isatty() and not self.env.get("NO_COLOR")),
            "DBT_LOG_LEVEL_FILE": "info",
            "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
            "DBT_USE_FAST_TEST_EDGES": "true",
        }
        overrides = {**self.overrides, "TARGET_PATH": str(self.output), "LOG_PATH": str(self.folder / "logs")}
        names_read = {*self.used_variables, *self.profile.variable_names()}
        env = flags.applied(defaults | dict(self.env), overrides, self.root, kept=names_read)
        env["PYTHONUNBUFFERED"] = "1"
        # Without compiled bytecode every start of dbt takes twice as long.
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        return env

    def begin(self, *arguments: str, project: Path | None = None) -> None:
        """Start a command of a target that is kept open. It runs while the caller does other work."""
        assert self.session
        command = arguments[0]
        guard = self.guard
        if not guard and command == "compile":
            # A guard without reviews lets a command only read.
            guard = Guard()
        may_send_users_sql = project is None and command not in ("parse", "ls")
        if guard and not self.session.can_guard and may_send_users_sql:
            self._require_plain(guard, is_building=command != "compile")
        argv = [*arguments, "--project-dir", str(project or self.root), "--profiles-dir", str(self.folder)]
        argv += ["--profile", self.profile.name, "--target", self.profile.target]
        if project:
            argv += ["--target-path", str(project / "target")]
        if "--vars" not in arguments:
            argv += vars_argument(self.variables)
        # dbt registers the integrations of catalogs.yml only when it parses.
        may_reuse = project is None and not (self.root / "catalogs.yml").exists()
        self.session.begin(argv, self._environment(), may_reuse=may_reuse, guard=guard, moved_into=self.moved_into)

    def _require_plain(self, guard: Guard, *, is_building: bool) -> None:
        """Where no guard can be placed in dbt, refuse a project that may send more than its queries."""
        path = self.output / "manifest.json"
        # A review has parsed the project before it builds.
        if not (guard.reviews and path.exists()):
            self.call("parse", "--write-json", quiet=True)
        unguarded.require_plain(path, load(path, self.root), guard, is_building=is_building)

    def _raise_refusals(self, manifest: Manifest | None = None) -> None:
        assert self.session
        refusals = self.session.questions.refusals
        if not refusals:
            return
        self._remember_secrets()
        path = self.output / "manifest.json"
        if manifest is None and path.exists():
            manifest = load(path, self.root)
        Refused.raise_all(
            refusal.problem(key or "dbt", _where(manifest, key), _GUARD_FIX)
            for key, refusal in sorted(refusals.items())[:_MOST_LISTED]
        )

    def finish(self, *, quiet: bool = False) -> Answer:
        assert self.session
        answer = self.session.finish(quiet=quiet)
        self._raise_refusals()
        if answer.code:
            raise self._failure(answer)
        return answer

    def call(self, *arguments: str, project: Path | None = None, quiet: bool = False) -> Answer:
        with self.kept_open() as opened:
            opened.begin(*arguments, project=project)
            return opened.finish(quiet=quiet)

    def for_questions(self, project_flags: Mapping[str, Any]) -> "Target":
        """Return this target, set up for commands whose answer is in their events."""
        return replace(self, overrides=flags.for_questions(project_flags))

    def execute(self, manifest: Manifest, *arguments: str) -> list[Result]:
        """Run nodes. Their failures are results; any other failure is raised."""
        path = self.output / "run_results.json"
        path.unlink(missing_ok=True)
        with self.kept_open() as opened:
            assert opened.session
            opened.begin(*arguments)
            answer = opened.session.finish(quiet=False)
            opened._raise_refusals(manifest)
            omissions = opened.session.questions.omissions
        results = run_results.read(path, manifest)
        if answer.code and not any(result.status == "failed" for result in results):
            raise self._failure(answer)
        for key, reasons in omissions.items():
            omitted = Result(f"part of {key}", "unchecked", _where(manifest, key), "; ".join(reasons))
            results.append(omitted)
            log.warn(f"not checked: {omitted.name}: {omitted.message}", omitted.where)
        return results

    def unique_ids(self, selection: Sequence[str], where: Where) -> list[str]:
        """Return what `dbt ls` selects. Any part of a selection that matches nothing is a mistake."""
        listing = ("ls", "--no-write-json", "--output", "json", "--output-keys", "unique_id", *selection)
        try:
            answer = self.call(*listing, quiet=True)
        except BadInput as error:
            raise BadInput(str(error), where) from None
        if unmatched := answer.texts(events.UNMATCHED, "spec_raw"):
            message = f"dbt: The selection criterion '{unmatched[0]}' does not match any enabled nodes"
            raise BadInput(message, where, "Correct or remove it.")
        return [json.loads(line)["unique_id"] for line in answer.texts(events.LISTED, "msg") if line.startswith("{")]

    def _failure(self, answer: Answer) -> DagshipError:
        self._remember_secrets()
        return failures.of_command(answer, self.root, self.profile.tree.where)

    def _remember_secrets(self) -> None:
        """dbt masks these on the console, but not in its events or in the statements that it sends."""
        for name, value in self.env.items():
            if name.startswith("DBT_ENV_SECRET") and value != STAND_IN:
                secrets.remember(value)


def _where(manifest: Manifest | None, key: str) -> Where | None:
    return manifest.where(manifest.nodes[key]) if manifest and key in manifest.nodes else None
