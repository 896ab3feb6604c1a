"""An image's build context, and the name that its content gives it."""

import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from dagship import files
from dagship.config import shipped_secrets
from dagship.config.settings import Settings
from dagship.delivery.images import project_files
from dagship.engines.base import Engine, Runtime
from dagship.errors import BadInput, Problem, Refused, Where
from dagship.system import ignores

ENV_LABEL = "dagship.env"

_PACKAGE = Path(__file__).parents[2]
# In the wheel the Dockerfiles lie inside the package; in a checkout, at the top.
_DOCKERFILES = _PACKAGE / "images" if (_PACKAGE / "images").is_dir() else _PACKAGE.parents[1] / "images"


@dataclass(frozen=True)
class Context:
    files: dict[str, bytes]
    build_args: dict[str, str]
    labels: dict[str, str]
    executable: frozenset[str] = field(default_factory=frozenset)

    @cached_property
    def hash(self) -> str:
        fingerprint = files.fingerprint(
            files.tree_hash(self.files), self.build_args, self.labels, sorted(self.executable)
        )
        return fingerprint[:24]

    def write(self, folder: Path) -> None:
        files.write_tree(folder, self.files)
        for name in self.files:
            os.chmod(os.path.join(folder, name), 0o755 if name in self.executable else 0o644)


def assemble(settings: Settings, engine: Engine | None) -> Context:
    labels = {ENV_LABEL: settings.env}
    arguments = dict(settings.image.build_args)
    selection = project_files.select(settings)
    Refused.raise_all(shipped_secrets.in_settings(settings) + selection.problems)
    if project_files.has_dockerfile(settings):
        generated = engine.for_own_dockerfile() if engine else {}
        return Context(
            files=selection.content | generated,
            build_args=arguments,
            labels=labels,
            executable=frozenset(selection.executable),
        )
    if engine is None:
        raise BadInput(
            "there is nothing to build an image from", settings.where("execution_env", "image"), "Add a Dockerfile."
        )
    runtime = engine.runtime()
    content = _without_ignored(settings, engine, runtime)
    content |= {f"project/{name}": data for name, data in selection.content.items()}
    content["Dockerfile"] = (_DOCKERFILES / runtime.dockerfile / "Dockerfile").read_bytes()
    base = {"BASE_IMAGE": settings.image.base} if settings.image.base else {}
    executable = frozenset(f"project/{name}" for name in selection.executable)
    return Context(
        files=content, build_args=runtime.build_args | base | arguments, labels=labels, executable=executable
    )


def _without_ignored(settings: Settings, engine: Engine, runtime: Runtime) -> dict[str, bytes]:
    """An ignored file that the engine needs is refused, since the DAG would have tasks that the image cannot run."""
    # The engine has applied its own list already.
    ignored = ignores.Ignores(settings.root, [name for name in ignores.ALL if name != ignores.DBT])
    names = [name.removeprefix("project/") for name in runtime.files if name.startswith("project/")]
    list_by_name = {}
    for name in names:
        ignore_list = ignored.list_with(name)
        if ignore_list and (settings.root / name).is_file():
            list_by_name[name] = ignore_list
    graph = b"".join(engine.snapshot().values()) if list_by_name else b""
    fix = "Take it off that list, or keep the engine from reading it: move it, or name it in .dbtignore."
    problems = []
    for name, ignore_list in list_by_name.items():
        if _is_needed(name, runtime, graph):
            message = f"{ignore_list} leaves this file out, but the image needs it"
            problems.append(Problem(message, Where(settings.root / name, 0), fix))
    Refused.raise_all(problems)
    left_out = {f"project/{name}" for name in list_by_name}
    return {name: data for name, data in runtime.files.items() if name not in left_out}


def _is_needed(name: str, runtime: Runtime, graph: bytes) -> bool:
    """Whether the engine may read a file of the project. `graph` is the engine's compiled graph."""
    if name == ignores.DBT:
        return False
    # dbt's graph names every file of its folders that it uses, but not those at the top of the project.
    if runtime.dockerfile == "dbt" and "/" not in name:
        return True
    # Dataform's scripts can read any data or code.
    if runtime.dockerfile != "dbt" and not name.endswith(".md"):
        return True
    as_in_json = json.dumps(name)[1:-1]
    return name.encode() in graph or as_in_json.encode() in graph
