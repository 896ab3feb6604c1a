"""dbt bound to one profile."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dagship import files
from dagship.engines import process
from dagship.engines.dbt import failures, run_results
from dagship.engines.dbt.manifest import Manifest
from dagship.engines.dbt.profile import Profile
from dagship.engines.dbt.session import Session
from dagship.engines.report import Result
from dagship.errors import BadInput, DagshipError, Where

PARSE_CACHE = "partial_parse.msgpack"


def vars_argument(variables: Mapping[str, Any]) -> tuple[str, ...]:
    return ("--vars", json.dumps(variables, ensure_ascii=False, sort_keys=True)) if variables else ()


@dataclass(frozen=True)
class Target:
    """It has a folder of its own, so that its parse cache stays valid."""

    program: str
    root: Path
    folder: Path
    profile: Profile
    variables: Mapping[str, Any]
    env: Mapping[str, str]
    session: Session | None = None

    @property
    def output(self) -> Path:
        return self.folder / "target"

    @contextmanager
    def kept_open(self) -> Iterator["Target"]:
        """This target, with one dbt process for all its commands."""
        if self.session:
            yield self
            return
        files.write(self.folder / "profiles.yml", self.profile.text())
        with closing(Session(self.program, self.root, self._environment())) as session:
            yield replace(self, session=session)

    def _environment(self) -> dict[str, str]:
        defaults = {
            "DBT_USE_COLORS": str(sys.stdout.isatty() and not self.env.get("NO_COLOR")),
            "DBT_LOG_LEVEL_FILE": "info",
            "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
            "DBT_USE_FAST_TEST_EDGES": "true",
        }
        ours = {"DBT_TARGET_PATH": str(self.output), "DBT_LOG_PATH": str(self.folder / "logs"), "PYTHONUNBUFFERED": "1"}
        env = defaults | dict(self.env) | ours
        # Without compiled bytecode every start of dbt takes twice as long.
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        return env

    def begin(self, *arguments: str, project: Path | None = None) -> None:
        """Start a command of a target that is kept open. It runs while the caller does other work."""
        assert self.session
        argv = [*arguments, "--project-dir", str(project or self.root), "--profiles-dir", str(self.folder)]
        argv += ["--profile", self.profile.name, "--target", self.profile.target]
        argv += ["--target-path", str(project / "target")] if project else []
        if "--vars" not in arguments:
            argv += vars_argument(self.variables)
        # dbt registers the integrations of catalogs.yml only when it parses.
        may_reuse = project is None and not (self.root / "catalogs.yml").exists()
        self.session.begin(argv, may_reuse=may_reuse)

    def finish(self, *, quiet: bool = False) -> str:
        assert self.session
        if (done := self.session.finish(quiet=quiet, keep_all=False)).code:
            raise self._failure(done)
        return done.output

    def call(self, *arguments: str, project: Path | None = None, quiet: bool = False) -> str:
        with self.kept_open() as opened:
            opened.begin(*arguments, project=project)
            return opened.finish(quiet=quiet)

    def _run(self, arguments: Sequence[str], *, is_listing: bool = False) -> process.Finished:
        with self.kept_open() as opened:
            assert opened.session
            opened.begin(*arguments)
            return opened.session.finish(quiet=is_listing, keep_all=is_listing)

    def execute(self, manifest: Manifest, *arguments: str) -> list[Result]:
        """Run nodes. Their failures are results; any other failure is raised."""
        path = self.output / "run_results.json"
        path.unlink(missing_ok=True)
        done = self._run(arguments)
        results = run_results.read(path, manifest)
        if done.code and not any(result.status == "failed" for result in results):
            raise self._failure(done)
        return results

    def unique_ids(self, selection: Sequence[str], where: Where) -> list[str]:
        """What `dbt ls` selects. One part of a selection that matches nothing is a mistake."""
        listing = ("ls", "--no-write-json", "--output", "json", "--output-keys", "unique_id", *selection)
        if (done := self._run(listing, is_listing=True)).code:
            raise BadInput(str(self._failure(done)), where)
        if unmatched := re.search(r"The selection criterion '.*' does not match any (enabled )?nodes", done.output):
            raise BadInput(f"dbt: {unmatched[0]}", where, "Correct or remove it.")
        return [json.loads(line)["unique_id"] for line in done.output.splitlines() if line.startswith('{"unique_id"')]

    def _failure(self, done: process.Finished) -> DagshipError:
        return failures.of_process(done.output, self.root, self.profile.tree.where)
