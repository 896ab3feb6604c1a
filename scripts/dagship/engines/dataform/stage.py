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
from dagship.engines.dataform.project import CORE, DataformProject
from dagship.errors import BadInput, Where
from dagship.results import Result
from dagship.system import process

RUNNER = Path(__file__).with_name("run.js")
_COLOURS_AND_STACK_FRAMES = re.compile(r"\x1b\[[0-9;]*m|\n\s+at .*")


def content(project: DataformProject, settings: bytes) -> dict[str, bytes]:
    """The files of the copy, apart from node_modules."""
    # The packages are installed already, so only the core keeps its version.
    dependencies = dict.fromkeys(project.package["dependencies"], "*")
    dependencies[CORE] = project.package["dependencies"][CORE]
    declarations = _declarations_for_core_2(project) if project.core[0] == 2 else {}
    return {
        **project.sources,
        **declarations,
        project.file.name: settings,
        "package.json": json.dumps({"dependencies": dependencies}).encode(),
    }


def _declarations_for_core_2(project: DataformProject) -> dict[str, bytes]:
    libraries: list[Path] = []
    for package in project.package["dependencies"]:
        if package != CORE:
            libraries += (npm.packages(project) / package).glob("*.js")
    scripts = [data for name, data in project.sources.items() if name.endswith(".js")]
    scripts += [path.read_bytes() for path in libraries]
    return implicit_globals.declarations(scripts)


def timeouts(project: DataformProject) -> tuple[str, ...]:
    """The options that give run.js its limits, in seconds.

    In CLI 2, `--timeout` is left alone: what it bounds has changed between versions.
    """
    config = project.config
    options = []
    if project.core[0] > 2 and config.compile_timeout:
        options += ["--compile-timeout", f"{config.compile_timeout.total_seconds():.0f}"]
    if config.run_timeout:
        options += ["--run-timeout", f"{config.run_timeout.total_seconds():.0f}"]
    return tuple(options)


@dataclass(frozen=True)
class Stage:
    project: DataformProject
    folder: Path
    settings: bytes

    def prepare(self) -> None:
        modules = npm.packages(self.project)
        copy = self.folder / "project"
        # The stamp names the installation that the copy's node_modules came from.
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
        start = re.search(r"^\{$", done.output, re.MULTILINE)
        if start is None:
            reason = _COLOURS_AND_STACK_FRAMES.sub("", done.errors or done.output).strip()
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
        own_file = self.project.root / ".df-credentials.json"
        credentials = {"DAGSHIP_DATAFORM_CREDENTIALS": str(own_file)} if own_file.is_file() else {}
        return process.stream([*self.command(verb), *arguments], self.folder, credentials | dict(env), keep_all=True)

    def run(
        self, graph: Compiled, env: Mapping[str, str], actions: Sequence[str], arguments: Sequence[str] = ()
    ) -> list[Result]:
        selection = ["--actions", *actions] if actions else []
        done = self._stream("run", env, *selection, "--", *arguments)
        return cli_output.of_run(done, graph)

    def unit_tests(self, graph: Compiled, env: Mapping[str, str]) -> list[Result]:
        if not graph.tests:
            return []
        return cli_output.of_tests(self._stream("test", env), graph)
