"""A prepared copy of the project, and the CLI run on it."""

import json
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dagship import files, secrets
from dagship.engines.dataform import cli_output, implicit_globals, npm
from dagship.engines.dataform.graph import Compiled
from dagship.engines.dataform.project import DataformProject
from dagship.errors import BadInput, Where
from dagship.results import Result
from dagship.system import process

RUNNER = Path(__file__).with_name("run.js")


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
        env = secrets.harmless_environment()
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
        return cli_output.of_run(done, graph)

    def unit_tests(self, graph: Compiled, env: Mapping[str, str]) -> list[Result]:
        return cli_output.of_tests(self._stream("test", env), graph) if graph.tests else []
