"""Which of the project's files enter an image's context: all for its own Dockerfile, else those of `image.include`."""

import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from dagship import files
from dagship.config import typed_secrets, yaml_file
from dagship.config.settings import SECTIONS, Settings
from dagship.errors import BadInput, Problem
from dagship.system import ignores

_NEVER = """build target logs dbt_packages node_modules .venv venv .gitlab-ci.yml .github .gitlab-ci-local .dagship
    .user.yml profiles.yml""".split()
_CREDENTIAL_FILE = re.compile(
    r"(^|/)(\.env(\..*)?|.*\.env|\.envrc|\.netrc|\.npmrc|\.pypirc|\.pgpass|\.git-credentials|id_(rsa|dsa|ecdsa|ed25519)"
    r"|\.(ssh|aws|azure|docker|kube|snowflake|snowsql|duckdb|config/gcloud)/.*|\.databrickscfg|\.boto|\.s3cfg|\.secrets"
    r"|\.(dagship|dp)\.ya?ml|dbt_cloud\.yml|\.df-credentials\.json|gha-creds-.*|.*\.(p8|p12|pfx|jks|key|tfstate|duckdb|wal))$"
)
_KEY_FILE_CONTENT = re.compile(
    rb'\A[^{]{0,200}PRIVATE KEY-----\s+[\w+/]{20}|\A\s*\{.*(PRIVATE KEY-----\\n|"type":\s*"(authorized_user|external_account)")',
    re.DOTALL,
)
# No task reads these, so one that holds a credential is left out where any other file would be refused.
_NOT_FOR_TASKS = re.compile(r"(^|/)(profiles\.ya?ml|(docker-)?compose[\w.-]*\.ya?ml|Makefile|\..*)$|^(README|docs/)")
_PLACE = "the image"
_FIX = "Read it from a variable, or list the file in .dockerignore."


@dataclass(frozen=True)
class Selection:
    content: dict[str, bytes] = field(default_factory=dict)
    executable: set[str] = field(default_factory=set)
    # The credentials that are typed out in these files.
    problems: list[Problem] = field(default_factory=list)


def has_dockerfile(settings: Settings) -> bool:
    return (settings.root / "Dockerfile").is_file()


def select(settings: Settings) -> Selection:
    if has_dockerfile(settings):
        dockerfile = files.read_text(settings.root / "Dockerfile")
        paths = _for_own_dockerfile(settings, dockerfile)
    else:
        dockerfile = ""
        paths = _included(settings)
    selection = Selection()
    for name, path in paths.items():
        data = files.read(path)
        # A file that is asked for by name is refused if it holds a credential. Others may just be left out.
        is_asked_for = not dockerfile or _is_copied(name, dockerfile)
        if _is_key_file(name, data):
            if not is_asked_for:
                continue
            problems = [typed_secrets.problem(None, files.line_with(Path(path), ["PRIVATE KEY"]), _PLACE, _FIX)]
        else:
            problems = _credentials(name, Path(path), data)
            if problems and _NOT_FOR_TASKS.search(name) and not is_asked_for:
                continue
        selection.problems.extend(problems)
        selection.content[name] = data
        if os.stat(path).st_mode & stat.S_IXUSR:
            selection.executable.add(name)
    return selection


def _is_key_file(name: str, data: bytes) -> bool:
    return not name.endswith((".py", ".sql")) and _KEY_FILE_CONTENT.search(data) is not None


def _credentials(name: str, path: Path, data: bytes) -> list[Problem]:
    """YAML whose meaning is known is judged by its keys, and any file by its text, which takes in comments."""
    is_config = name.startswith("config/")
    is_profile = path.stem == "profiles" or (is_config and path.stem not in SECTIONS)
    by_key = []
    if path.suffix in yaml_file.SUFFIXES and (is_profile or name.startswith(("config/", "dags/", "jobs/"))):
        with suppress(BadInput):
            by_key = typed_secrets.tree_problems(yaml_file.load(path), _PLACE, _FIX, is_profile=is_profile)
    return by_key or typed_secrets.text_problems(path, data, _PLACE, _FIX)


def _candidates(settings: Settings, *skip: str) -> dict[str, str]:
    """The path of each file that may enter an image, by its name in the project."""
    # The lists for Docker stay out too: they are applied here, and a builder would apply them to dagship's files.
    left_out = ignores.Ignores(settings.root, ignores.ALL, always=[*_NEVER, *ignores.DOCKER, *skip])
    walked = files.walk(settings.root, settings.root, left_out)
    return {name: path for name, path in walked if not _CREDENTIAL_FILE.search(name)}


def _included(settings: Settings) -> dict[str, str]:
    if not settings.image.include:
        return {}
    candidates = _candidates(settings, "config")
    names = list(map(str, GitIgnoreSpec.from_lines(settings.image.include).match_files(candidates)))
    if not names:
        raise BadInput(
            "image.include matches no file that may enter an image",
            settings.where("execution_env", "image", "include"),
            "Ignored files, key files and config/ never do.",
        )
    return {name: candidates[name] for name in names}


def _is_copied(name: str, dockerfile: str) -> bool:
    """Whether a COPY or ADD names the file or folder, or a folder above it other than the top."""
    for sources in re.findall(r"(?im)^\s*(?:COPY|ADD)\s(.*)\s\S+\s*$", dockerfile.replace("\\\n", " ")):
        for source in map(os.path.normpath, re.findall(r"""[^\s"\[\],]+""", sources)):
            named = f"{source.strip('/')}/"
            if f"{name}/".startswith(named) or named.startswith(f"{name}/"):
                return True
    return False


def _for_own_dockerfile(settings: Settings, dockerfile: str) -> dict[str, str]:
    """Config, DAGs and jobs stay out unless the Dockerfile copies them, so that a schedule rebuilds nothing."""
    skip = [name for name in ("config", "dags", "jobs") if not _is_copied(name, dockerfile)]
    for path in settings.root.glob("config/*"):
        if path.name not in ("base", settings.env):
            skip.append(f"config/{path.name}")
    return _candidates(settings, *skip) | {"Dockerfile": str(settings.root / "Dockerfile")}
