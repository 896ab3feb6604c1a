"""A new project, or the files that an existing one lacks. Nothing is overwritten."""

import re
import sys
import tempfile
from pathlib import Path

from dagship import files, log
from dagship.config import engine_files, yaml_file
from dagship.delivery import git
from dagship.errors import BadInput, count, missing_extra
from dagship.project import origins
from dagship.stages.outcome import Outcome
from dagship.writers import starter

_NAMING_MACRO = re.compile(rb"macro\s+generate_(schema|database)_name")
_PRIVATE_KIT = {
    "gitlab": "add this project to its job token allowlist (Settings > CI/CD > Job token permissions).",
    "github": "let this repository use its workflows (Settings > Actions > Access), and set the secret DAGSHIP_KIT_TOKEN.",
}
_KIT_ELSEWHERE = {"gitlab": "it must be public", "github": "GitHub cannot call its workflow"}


def run(
    root: Path,
    engine: str | None,
    forge: str,
    *,
    schema_macros: bool,
    template: str | None,
    kit_url: str | None,
    kit_ref: str | None,
) -> Outcome:
    written = _from_template(root, template) if template else 0
    parts = _parts(root, engine, forge, schema_macros=schema_macros)
    root.mkdir(parents=True, exist_ok=True)
    folder = (git.ask(root, "rev-parse", "--show-prefix") or "").rstrip("/")
    kit = origins.kit(kit_url, kit_ref)
    is_on_same_server = origins.is_on_same_server(kit, root, forge)
    offered = starter.render(
        parts,
        _name(root),
        kit,
        is_kit_on_same_server=is_on_same_server,
        branches=origins.default_branches(root),
        folder=folder,
    )
    offered |= starter.editor_files()
    written += _add(root, {name: text.encode() for name, text in offered.items()})
    if folder:
        log.say(
            "CI files are read only at the repository's top. Move this one there, or add it to the one that is there."
        )
    if is_on_same_server:
        log.say(f"If {kit.path} is private or internal, {_PRIVATE_KIT[forge]}")
    else:
        message = f"the kit is on another server than this project, so {_KIT_ELSEWHERE[forge]}"
        log.warn(message, fix="A copy on this project's server always works.")
    return Outcome(f"wrote {count(written, 'file')}. Next: make ci-local")


def _parts(root: Path, wanted_engine: str | None, forge: str, *, schema_macros: bool) -> list[str]:
    """The folders of writers/starters/ that this project gets."""
    detected = engine_files.detect(root)
    if detected and wanted_engine not in (None, detected.engine):
        raise BadInput(f"this is a {detected.engine} project already", fix="Leave --engine out.")
    existing = detected.engine if detected else None
    if existing is None and any((root / name).exists() for name in ("dags", "jobs")):
        existing = "none"
    engine = wanted_engine or existing or "dbt"
    is_new = existing != engine
    parts = ["common", forge]
    if is_new:
        parts.append(engine)
    if engine == "dbt" and (is_new or schema_macros):
        if any(_NAMING_MACRO.search(path.read_bytes()) for path in root.glob("macros/**/*.sql")):
            log.warn("the project names its schemas itself, so dagship's macros were left out")
        else:
            parts.append("naming")
    if is_new or not (root / "config").exists():
        parts.append("config")
    if is_new and engine != "none":
        parts.append("image")
    return parts


def _add(root: Path, offered: dict[str, bytes]) -> int:
    written = 0
    for name, data in offered.items():
        path = root / name
        if _is_taken(path):
            if name in (".gitlab-ci.yml", "Makefile") and b"dagship" not in path.read_bytes():
                log.say(f"{name} exists and was left alone. To use dagship, add this to it:\n\n{data.decode()}")
            continue
        files.require_inside(path, root)
        files.write(path, data)
        written += 1
    return written


def _is_taken(path: Path) -> bool:
    """A link counts even if it leads nowhere, and so does a .yaml file in place of a .yml file."""
    return path.exists() or path.is_symlink() or (path.suffix == ".yml" and path.with_suffix(".yaml").exists())


def _name(root: Path) -> str:
    project_file = root / "dbt_project.yml"
    given = yaml_file.load(project_file).get("name") if project_file.is_file() else None
    name = re.sub(r"[^A-Za-z0-9]+", "_", str(given or root.resolve().name.lower())).strip("_")
    return name if name[:1].isalpha() else f"project_{name}".rstrip("_")


def _from_template(root: Path, template: str) -> int:
    try:
        from copier import run_copy
        from copier.errors import CopierError
    except ImportError:
        raise missing_extra("templates", "--template") from None
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch) / root.resolve().name
        try:
            run_copy(template, made, defaults=not sys.stdin.isatty(), quiet=True)
        except (CopierError, ValueError, OSError) as error:
            raise BadInput(f"cannot use the template: {error}") from None
        return _add(root, {name: files.read(path) for name, path in files.walk(made, made)})
