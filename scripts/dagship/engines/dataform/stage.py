"""A prepared copy of the project, and the CLI run on it."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dagship import files, secrets
from dagship.engines import process
from dagship.engines.dataform import implicit_globals, npm
from dagship.engines.dataform.graph import Compiled
from dagship.engines.dataform.project import DataformProject
from dagship.engines.report import Result, Status
from dagship.errors import BadInput, CheckFailed, ServiceFailed, Where

RUNNER = Path(__file__).with_name("run.js")
_SERVICE = re.compile(
    "default credentials|ECONNREFUSED|ENOTFOUND|invalid_grant|Access Denied|credentials JSON file", re.IGNORECASE
)


def content(project: DataformProject, settings: bytes) -> dict[str, bytes]:
    dependencies = dict.fromkeys(project.package["dependencies"], "*") | {
        "@dataform/core": project.package["dependencies"]["@dataform/core"]
    }
    declared = {}
    if project.core[0] == 2:
        libraries = [
            path
            for name in dependencies
            if name != "@dataform/core"
            for path in (npm.packages(project) / name).glob("*.js")
        ]
        declared = implicit_globals.declarations(
            [
                *(data for name, data in project.sources.items() if name.endswith(".js")),
                *map(Path.read_bytes, libraries),
            ]
        )
    return (
        project.sources
        | declared
        | {
            project.file.name: settings,
            "package.json": json.dumps({"dependencies": dependencies}).encode(),
        }
    )


def timeouts(project: DataformProject) -> tuple[str, ...]:
    """In CLI 2, `--timeout` is left alone: what it bounds has changed between versions."""
    config = project.config
    limits = {
        "--compile-timeout": config.compile_timeout if project.core[0] > 2 else None,
        "--run-timeout": config.run_timeout,
    }
    return tuple(word for name, limit in limits.items() if limit for word in (name, f"{limit.total_seconds():.0f}"))


@dataclass(frozen=True)
class Stage:
    project: DataformProject
    folder: Path
    settings: bytes

    def prepare(self) -> None:
        modules, copy = npm.packages(self.project), self.folder / "project"
        stamp = self.folder / "modules"
        files.write_tree(copy, content(self.project, self.settings), keep="node_modules")
        if not stamp.exists() or stamp.read_text() != str(modules):
            shutil.rmtree(copy / "node_modules", ignore_errors=True)
            shutil.copytree(modules, copy / "node_modules", ignore=shutil.ignore_patterns(".bin"))
            stamp.write_text(str(modules))
        files.write(self.folder / RUNNER.name, RUNNER.read_bytes())

    def compile(self) -> bytes:
        limit = self.project.config.compile_timeout.total_seconds()
        argv = [npm.node(), str(npm.cli(self.project)), "compile", "project", "--json", "--timeout", f"{limit:.0f}s"]
        env = {name: value for name, value in os.environ.items() if not secrets.is_secret(name, value)}
        # The CLI's time grows with the depth of the project's path, so it compiles a copy close to the root.
        with tempfile.TemporaryDirectory(prefix="dagship-") as shallow:
            replace(self, folder=Path(shallow)).prepare()
            done = process.capture(argv, Path(shallow), env, timeout=limit + 30)
        # CLI 2 prints a log line ahead of the graph.
        if not (start := re.search(r"^\{$", done.output, re.MULTILINE)):
            reason = re.sub(r"\x1b\[[0-9;]*m|\n\s+at .*", "", done.errors or done.output).strip()
            raise BadInput(f"dataform: {reason}", Where(self.project.file))
        return done.output[start.start() :].encode()

    def command(self, verb: str) -> tuple[str, ...]:
        return (
            npm.node(),
            str(self.folder / RUNNER.name),
            verb,
            "--cli",
            str(npm.cli(self.project)),
            *timeouts(self.project),
        )

    def _stream(self, verb: str, env: Mapping[str, str], *arguments: str) -> process.Finished:
        self.prepare()
        own = self.project.root / ".df-credentials.json"
        credentials = {"DAGSHIP_DATAFORM_CREDENTIALS": str(own)} if own.is_file() else {}
        return process.stream([*self.command(verb), *arguments], self.folder, credentials | dict(env), keep_all=True)

    def run(
        self, graph: Compiled, env: Mapping[str, str], actions: Sequence[str], arguments: Sequence[str] = ()
    ) -> list[Result]:
        done = self._stream("run", env, *(("--actions", *actions) if actions else ()), "--", *arguments)
        by_name = {
            name: key
            for key, action in graph.actions.items()
            for name in (key, f"{action.target.schema}.{action.target.name}")
        }
        results = []
        for verdict, name, rest in re.findall(
            r"^(\w[\w ]+): +(\S+\.\S.*?)(?: \[.*| \(.*| *)$((?:\n[ >].*)*)", done.output, re.MULTILINE
        ):
            if (key := by_name.get(name)) and graph.actions[key].runs:
                status: Status = (
                    "failed" if "fail" in verdict else "skipped" if re.search("Skipping|cancel", verdict) else "passed"
                )
                message = " ".join(
                    line.strip() for line in rest.splitlines() if not line.lstrip().startswith(">")
                ).strip()
                results.append(
                    Result(
                        key,
                        status,
                        graph.where(graph.actions[key]),
                        message,
                        is_test=graph.actions[key].type == "assertion",
                    )
                )
        return _explained(done, results)

    def unit_tests(self, graph: Compiled, env: Mapping[str, str]) -> list[Result]:
        if not graph.tests:
            return []
        done = self._stream("test", env)
        results = []
        for test in graph.tests:
            if found := re.search(rf"^{re.escape(test.name)}: (passed|failed)((?:\n +.*)*)", done.output, re.MULTILINE):
                results.append(
                    Result(
                        test.name,
                        "passed" if found[1] == "passed" else "failed",
                        graph.where(test),
                        " ".join(found[2].split()),
                        is_test=True,
                    )
                )
        if not done.code and len(results) < len(graph.tests):
            raise CheckFailed("Dataform did not run every unit test")
        return _explained(done, results)


def _explained(done: process.Finished, results: list[Result]) -> list[Result]:
    if done.code and (trouble := _SERVICE.search(done.output)):
        raise ServiceFailed(
            f"Dataform cannot use BigQuery: {trouble[0]}", fix="Check the credentials. Its own message is above."
        )
    if done.code and not any(result.status == "failed" for result in results):
        lines = [line for line in done.output.splitlines() if line.strip() and not line.lstrip().startswith("at ")]
        raise CheckFailed(lines[-1].removeprefix("dagship: ") if lines else "Dataform failed")
    return results
