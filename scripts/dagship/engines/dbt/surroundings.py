"""What dbt is run with, beside the project's files: vars, variables, the profile and versions. None of it is secret."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dagship import files, secrets
from dagship.config.settings import Settings
from dagship.engines.base import STAND_IN
from dagship.engines.dbt import flags, variables
from dagship.engines.dbt.profile import Profile
from dagship.engines.dbt.target import Target

# These describe the machine or the CI job, and no task gets them from a release. One that is read by name counts.
_OF_THE_JOB = re.compile(
    r"_|CI|PATH|HOME|PWD|OLDPWD|SHLVL|SHELL|TERM|HOSTNAME|USER|LOGNAME|TMPDIR|VIRTUAL_ENV|INVOCATION_ID|JOURNAL_STREAM"
    r"|(CI|GITLAB|FF|GITHUB|RUNNER|ACTIONS|DAGSHIP|XDG|SSH|SYSTEMD)_\w+"
)
_RECIPE_FILES = ("Dockerfile", "requirements*.txt", "constraints*.txt", "pyproject.toml", "uv.lock", "poetry.lock")


@dataclass(frozen=True)
class Surroundings:
    # These can reach any node. Each is kept under the name that a review shows for it.
    settings: Mapping[str, Any]
    vars: Mapping[str, Any]
    # Only a computed name can reach these variables.
    unnamed_variables: Mapping[str, str]

    def variables_starting_with(self, prefixes: Collection[str]) -> list[tuple[str, str]]:
        return sorted(item for item in self.unnamed_variables.items() if item[0].startswith(tuple(prefixes)))


def of(
    settings: Settings, profile: Profile, parser: Target, *, dbt_version: tuple[int, ...], adapter_version: str | None
) -> Surroundings:
    in_profile = {name for name, *_ in profile.variables()}
    # A review logs in as someone else than a deploy does.
    logins = {variable.name for variable in profile.variables() if variable.is_in_login_field}
    # A stand-in says only that this job holds a secret.
    env = {name: value for name, value in parser.env.items() if value != STAND_IN}
    # A plain value in `envs` goes into the DAG as it is, even if its name looks like a secret's.
    configured = variables.filled_for_parsing(settings.task_envs, settings)
    env = {name: value for name, value in configured.items() if value != STAND_IN and name not in in_profile} | env
    named = {*parser.used_variables, *(settings.task_envs.keys() - in_profile)}
    arguments = settings.cosmos.operator_args
    parts = {
        "environment variables": {name: env[name] for name in named & env.keys()},
        ".env": dotenv(settings.root) if dbt_version >= (1, 12) else {},
        "the profile": [
            profile.without_secrets().text(),
            {name: env[name] for name in (in_profile - logins) & env.keys()},
        ],
        "the adapter's version": adapter_version,
        "python_packages": variables.filled_for_parsing(list(settings.dbt.python_packages)),
        "the image's recipe": _recipe(settings),
        "dbt's flags": variables.filled_for_parsing(
            [arguments.dbt_cmd_global_flags, arguments.dbt_cmd_flags, arguments.full_refresh]
            if arguments
            else [[], [], False]
        ),
    }
    return Surroundings(
        settings={name: _without_checkout(value, settings.root) for name, value in parts.items()},
        vars={"review": parser.variables, "tasks": variables.filled_for_parsing(settings.task_vars, settings)},
        unnamed_variables={
            name: _without_checkout(value, settings.root)
            for name, value in env.items()
            if name not in in_profile and not _OF_THE_JOB.fullmatch(name)
        },
    )


def _recipe(settings: Settings) -> list[Any]:
    """The base image, or an own Dockerfile and its lists of Python packages, decide which programs a task runs."""
    paths = []
    if (settings.root / "Dockerfile").is_file():
        paths = [path for pattern in _RECIPE_FILES for path in settings.root.glob(pattern) if path.is_file()]
    hashes = {path.name: files.sha256(path.read_bytes()) for path in paths}
    return [hashes, settings.image.base, settings.image.build_args]


def dotenv(root: Path) -> dict[str, str | None]:
    return {name: value for name, value in flags.dotenv(root).items() if not secrets.is_secret(name, value or "")}


def _without_checkout(value: Any, root: Path) -> str:
    """Return `value` as a text that is the same wherever the project is checked out."""
    return re.sub(rf"{re.escape(json.dumps(str(root))[1:-1])}(?![\w.-])", ".", json.dumps(value, sort_keys=True))
