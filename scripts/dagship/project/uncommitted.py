"""What the project's folder holds that its commit does not."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from dagship import files
from dagship.delivery import git
from dagship.errors import Problem, some
from dagship.project import Project

# What dagship, the engines and their package managers write into a project, at its top or at any depth.
_GENERATED_AT_TOP = ("build", "target", "logs", "dbt_packages", "package-lock.yml", ".dagship")
_GENERATED_ANYWHERE = {"node_modules", "__pycache__", ".user.yml"}
_DUCKDB_SUFFIXES = (".duckdb", ".wal")
# Inputs at the project's top, beside those that the engine lists. A profiles.yml is often kept out of git on purpose.
_TOP_INPUTS = "Dockerfile packages.yml dependencies.yml workflow_settings.yaml dataform.json package.json".split()


def changes(project: Project) -> list[str]:
    """A tracked file counts if it differs. Any other file counts if the build reads it, even if git ignores it.

    So whatever a CI runner leaves in the folder does not count.
    """
    root = project.root
    tracked = git.tracked(root)
    if tracked is None:
        return []
    # A link that git does not track may lead to a file that it does.
    inputs = {os.path.relpath(os.path.realpath(root / name), root) for name in set(_inputs(project)) - tracked}
    edited = git.edited(root) if project.commit else tracked
    generated = list(_GENERATED_AT_TOP)
    if project.plugin:
        generated += project.plugin.output_folders()
    return sorted(name for name in edited | (inputs - tracked) if not _is_generated(root, name, generated))


def against_running(project: Project) -> list[Problem]:
    return [] if project.settings.is_local else _problems(project)


def against_deploying(project: Project) -> list[Problem]:
    """`dev` is for trying changes out, so a release there is only marked."""
    return [] if project.settings.env == "dev" else against_running(project)


def _problems(project: Project) -> list[Problem]:
    names = changes(project)
    if not names:
        return []
    message = f"{project.settings.env} would get changes that are not committed: {some(names)}"
    return [Problem(message, fix="Commit or remove them, or go on with --allow-dirty.")]


def _inputs(project: Project) -> Iterator[str]:
    root, settings = project.root, project.settings
    yield from (name for name in _TOP_INPUTS if (root / name).is_file())
    for folder in ("config/base", f"config/{settings.env}", "dags", "jobs"):
        for name, _ in files.walk(root / folder, root):
            is_hidden = "/." in f"/{name}".removesuffix(".airflowignore")
            if not is_hidden:
                yield f"{folder}/{name}"
    if project.plugin:
        yield from project.plugin.input_files()
    if settings.image.include:
        from pathspec import GitIgnoreSpec

        yield from map(str, GitIgnoreSpec.from_lines(settings.image.include).match_files(git.untracked(root)))


def _is_generated(root: Path, name: str, generated_at_top: Sequence[str]) -> bool:
    if any(f"{name}/".startswith(f"{top}/") for top in generated_at_top):
        return True
    return not _GENERATED_ANYWHERE.isdisjoint(name.split("/")) or _is_duckdb(root / name)


def _is_duckdb(path: Path) -> bool:
    """A profile can give the database any name, so the file's signature counts too."""
    if path.name.endswith(_DUCKDB_SUFFIXES):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"
