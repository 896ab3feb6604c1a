"""An image's build context, and the name that its content gives it."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from dagship import files, secrets
from dagship.config.settings import Settings
from dagship.delivery import git
from dagship.engines.base import Engine
from dagship.errors import BadInput, Problem, Refused, Where

ENV_LABEL = "dagship.env"

_PACKAGE = Path(__file__).parents[2]
# In the wheel the Dockerfiles lie inside the package; in a checkout, at the top.
_DOCKERFILES = _PACKAGE / "images" if (_PACKAGE / "images").is_dir() else _PACKAGE.parents[1] / "images"
_NEVER = """build target logs dbt_packages node_modules .venv venv .gitlab-ci.yml .github .gitlab-ci-local .dagship
    .user.yml profiles.yml""".split()
_SECRET_FILE = re.compile(
    r"(^|/)(\.env(\..*)?|.*\.env|\.envrc|\.netrc|\.npmrc|\.pypirc|\.pgpass|\.git-credentials|id_(rsa|ecdsa|ed25519)|\.ssh/.*|\.aws/.*|\.docker/.*"
    r"|\.df-credentials\.json|gha-creds-.*|.*\.(p8|p12|pfx|key|duckdb|wal))$"
)
_SECRET_CONTENT = re.compile(rb'PRIVATE KEY-----(\\n|\s)+[\w+/]{20}|"type":\s*"(authorized_user|external_account)"')


@dataclass(frozen=True)
class Context:
    files: dict[str, bytes]
    build_args: dict[str, str]
    labels: dict[str, str]
    executable: frozenset[str] = field(default_factory=frozenset)

    @cached_property
    def hash(self) -> str:
        return files.fingerprint(files.tree_hash(self.files), self.build_args, self.labels, sorted(self.executable))[
            :24
        ]

    def write(self, folder: Path) -> None:
        files.write_tree(folder, self.files)
        for name in self.files:
            os.chmod(os.path.join(folder, name), 0o755 if name in self.executable else 0o644)


def assemble(settings: Settings, engine: Engine | None) -> Context:
    labels = {ENV_LABEL: settings.env}
    arguments = dict(settings.image.build_args)
    Refused.raise_all(
        Problem(
            f"the build argument {name} looks like a secret, and an image keeps its arguments",
            settings.where("execution_env", "image", "build_args", name),
        )
        for name, value in arguments.items()
        if secrets.is_secret(name, value)
    )
    if (settings.root / "Dockerfile").is_file():
        paths = _project_files(settings)
        content = {name: files.read(path) for name, path in paths.items()}
        content = {name: data for name, data in content.items() if not _SECRET_CONTENT.search(data)}
        executable = frozenset(name for name in content if os.stat(paths[name]).st_mode & 0o100)
        return Context(content | (engine.for_own_dockerfile() if engine else {}), arguments, labels, executable)
    if engine is None:
        raise BadInput(
            "there is nothing to build an image from", settings.where("execution_env", "image"), "Add a Dockerfile."
        )
    runtime = engine.runtime()
    content = runtime.files | {f"project/{name}": data for name, data in _included(settings).items()}
    for name, data in content.items():
        if b"PRIVATE KEY" in data and not name.startswith("packages/") and _SECRET_CONTENT.search(data):
            where = Where(settings.root / name.removeprefix("project/"), 0)
            raise Refused(
                "this file holds a private key, and would be in the image", where, "Give it to the pod as a secret."
            )
    content["Dockerfile"] = (_DOCKERFILES / runtime.dockerfile / "Dockerfile").read_bytes()
    base = {"BASE_IMAGE": settings.image.base} if settings.image.base else {}
    return Context(content, runtime.build_args | base | arguments, labels)


def _candidates(settings: Settings, *skip: str) -> dict[str, str]:
    left_out = {*_NEVER, *skip, *git.ignored(settings.root)}
    return {
        name: path for name, path in files.walk(settings.root, settings.root, left_out) if not _SECRET_FILE.search(name)
    }


def _included(settings: Settings) -> dict[str, bytes]:
    if not settings.image.include:
        return {}
    from pathspec import GitIgnoreSpec

    candidates = _candidates(settings, "config")
    found = {
        name: files.read(candidates[name])
        for name in map(str, GitIgnoreSpec.from_lines(settings.image.include).match_files(candidates))
    }
    if not found:
        raise BadInput(
            "image.include matches no file that may enter an image", settings.where("execution_env", "image", "include")
        )
    return found


def _project_files(settings: Settings) -> dict[str, str]:
    """Config, DAGs and jobs stay out unless the Dockerfile copies them, so that a schedule rebuilds nothing."""
    dockerfile = files.decode((settings.root / "Dockerfile").read_bytes())
    skip = [
        name
        for name in ("config", "dags", "jobs")
        if not re.search(rf"(?im)^\s*(COPY|ADD)\s(.*[\s\"])?(\./)?{name}\b", dockerfile)
    ]
    skip += [
        f"config/{path.name}" for path in settings.root.glob("config/*") if path.name not in ("base", settings.env)
    ]
    return _candidates(settings, *skip) | {"Dockerfile": str(settings.root / "Dockerfile")}
