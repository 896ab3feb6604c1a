"""Which dbt runs, and how it is started for one target."""

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dagship import files
from dagship.config.settings import Settings
from dagship.engines import process, toolbox
from dagship.engines.dbt import failures
from dagship.engines.dbt.manifest import Manifest
from dagship.engines.dbt.profile import Profile
from dagship.engines.report import Result
from dagship.errors import BadInput, DagshipError, Where

PARSE_CACHE = "partial_parse.msgpack"
_ADAPTER_PACKAGES = {"hana": "dbt-sap-hana-cloud"}
# dbt spends a quarter of its time looking for garbage among objects that all stay in use.
_START = """import gc, sys
gc.set_threshold(200_000)
sys.path[:] = filter(None, sys.path)
from dbt.cli.main import cli
cli(prog_name="dbt")"""


def adapter_package(adapter: str) -> str:
    return _ADAPTER_PACKAGES.get(adapter, f"dbt-{adapter}")


def find(settings: Settings, adapter: str) -> str:
    version = settings.dbt.dbt_version or os.environ.get("DAGSHIP_DBT_VERSION")
    package = adapter_package(adapter)
    if not version:
        return process.require(
            "dbt", f"Run `pip install dbt-core {package}`, or set dbt_version in dbt.yml to have it installed."
        )
    requirements = [toolbox.pin("dbt-core", version), package, *settings.dbt.python_packages]
    return str(toolbox.environment("dbt", requirements, settings.where("dbt", "dbt_version")) / "dbt")


def identity(program: str) -> list[str]:
    """Changes when dbt or an adapter is upgraded. Asking dbt itself takes seconds and a network."""
    real = Path(program).resolve()
    installed = sorted(path.name for path in real.parent.parent.glob("lib/*/site-packages/dbt*.dist-info"))
    return installed or [str(real), str(real.stat().st_mtime)]


def _launcher(program: str) -> list[str]:
    """dbt 1 in a virtual environment starts through that environment's Python; any other dbt starts as it is."""
    home = Path(program).resolve().parent.parent
    if (home / "pyvenv.cfg").exists() and any(name.startswith("dbt_core-1.") for name in identity(program)):
        return [str(home / "bin" / "python"), "-c", _START]
    return [program]


def vars_argument(variables: Mapping[str, Any]) -> tuple[str, ...]:
    return ("--vars", json.dumps(variables, ensure_ascii=False, sort_keys=True)) if variables else ()


@dataclass(frozen=True)
class Target:
    """dbt bound to one profile, with a folder of its own, so that its parse cache stays valid."""

    program: str
    root: Path
    folder: Path
    profile: Profile
    variables: Mapping[str, Any]
    env: Mapping[str, str]

    @property
    def output(self) -> Path:
        return self.folder / "target"

    def _command(self, arguments: Sequence[str], project: Path | None = None) -> tuple[list[str], Path, dict[str, str]]:
        files.write(self.folder / "profiles.yml", self.profile.text())
        output = project / "target" if project else self.output
        env = dict(self.env) | {
            "DBT_TARGET_PATH": str(output),
            "DBT_LOG_PATH": str(self.folder / "logs"),
            "PYTHONUNBUFFERED": "1",
        }
        env.setdefault("DBT_USE_COLORS", str(sys.stdout.isatty() and not env.get("NO_COLOR")))
        env.setdefault("DBT_LOG_LEVEL_FILE", "info")
        env.setdefault("DBT_SEND_ANONYMOUS_USAGE_STATS", "false")
        env.setdefault("DBT_USE_FAST_TEST_EDGES", "true")
        # Without compiled bytecode every start of dbt takes twice as long.
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        argv = [
            *_launcher(self.program),
            *arguments,
            "--project-dir",
            str(project or self.root),
            "--profiles-dir",
            str(self.folder),
        ]
        argv += ["--profile", self.profile.name, "--target", self.profile.target]
        if "--vars" not in arguments:
            argv += vars_argument(self.variables)
        return argv, self.root, env

    def call(self, *arguments: str, project: Path | None = None, quiet: bool = False) -> str:
        done = process.stream(*self._command(arguments, project), quiet=quiet)
        if done.code:
            raise self._failure(done)
        return done.output

    def execute(self, manifest: Manifest, *arguments: str) -> list[Result]:
        """Run nodes. Their failures are results; any other failure is raised."""
        path = self.output / "run_results.json"
        path.unlink(missing_ok=True)
        done = process.stream(*self._command(arguments))
        results = failures.results(path, manifest)
        if done.code and not any(result.status == "failed" for result in results):
            raise self._failure(done)
        return results

    def unique_ids(self, selection: Sequence[str], where: Where) -> list[str]:
        """What `dbt ls` selects. One part of a selection that matches nothing is a mistake."""
        listing = ("ls", "--no-write-json", "--output", "json", "--output-keys", "unique_id", *selection)
        done = process.capture(*self._command(listing))
        if done.code:
            raise BadInput(str(self._failure(done)), where)
        if unmatched := re.search(r"The selection criterion '.*' does not match any (enabled )?nodes", done.output):
            raise BadInput(f"dbt: {unmatched[0]}", where, "Correct or remove it.")
        return [json.loads(line)["unique_id"] for line in done.output.splitlines() if line.startswith('{"unique_id"')]

    def _failure(self, done: process.Finished) -> DagshipError:
        return failures.of_process(done.output, self.root, self.profile.tree.where)
