"""dbt_project.yml, and the files that dbt reads because of it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dagship import files
from dagship.config import jinja, typed_secrets, yaml_file
from dagship.config.shapes import shaped
from dagship.config.tree import Map, free, locate
from dagship.errors import BadInput, Problem, Refused, Where
from dagship.system import ignores

PROJECT_FILE = "dbt_project.yml"
PACKAGE_FILES = ("packages.yml", "dependencies.yml", "package-lock.yml")

# Each of these keys of dbt_project.yml lists folders. Its value here is the default folder, if there is one.
_FOLDERS = {
    "model-paths": "models",
    "seed-paths": "seeds",
    "test-paths": "tests",
    "macro-paths": "macros",
    "snapshot-paths": "snapshots",
    "analysis-paths": "analyses",
    "function-paths": "functions",
    "docs-paths": None,
    "source-paths": None,
    "data-paths": None,
}
_TOP_FILES = (PROJECT_FILE, "selectors.yml", ".dbtignore", "catalogs.yml", "vars.yml")
_READ_BY_DBT = (".sql", ".py", ".yml", ".yaml", ".csv", ".md", ".jinja", ".jinja2", ".j2")
# These are left out even where a path such as "." covers them.
_NOT_DBT = (
    "build",
    "config",
    "target",
    "logs",
    "dags",
    "jobs",
    "profiles.yml",
    ".venv",
    ".dagship",
    "venv",
    "node_modules",
)


@dataclass(frozen=True)
class DbtProject:
    root: Path
    tree: Map

    @classmethod
    def read(cls, root: Path) -> "DbtProject":
        project = cls(root, yaml_file.load(root / PROJECT_FILE))
        if not isinstance(project.tree.get("name"), str):
            raise BadInput('"name" is missing', project.tree.where, "Give the project a name.")
        return project

    def get(self, key: str, default: Any = None) -> Any:
        value = self.tree.get(key)
        if value is None:
            return default
        return jinja.resolve(free(value), {}, self.tree.at[key])

    @property
    def name(self) -> str:
        return str(self.get("name"))

    @property
    def flags(self) -> dict[str, Any]:
        where = locate(self.tree, ["flags", "warn_error_options"])
        flags = shaped({"flags": free(self.tree.get("flags"))}, "flags", dict[str, Any], where)
        options = shaped(flags, "warn_error_options", dict[str, list[str] | str | None], where)
        return flags | {"warn_error_options": {key: names for key, names in options.items() if names}}

    @property
    def packages_folder(self) -> str:
        return os.path.normpath(str(self.get("packages-install-path", "dbt_packages")))

    def declared_packages(self) -> list[Any]:
        trees = [yaml_file.load(self.root / name) for name in PACKAGE_FILES[:2] if (self.root / name).is_file()]
        packages: list[Any] = []
        for tree in trees:
            packages += tree.get("packages") or ()
        # dbt prints each address as it installs the package.
        typed_secrets.remember(packages)
        return packages

    def installed_packages(self) -> dict[str, "DbtProject"]:
        project_files = sorted((self.root / self.packages_folder).glob(f"*/{PROJECT_FILE}"))
        return {path.parent.name: DbtProject.read(path.parent) for path in project_files}

    def package_files(self) -> dict[str, bytes]:
        return {name: (self.root / name).read_bytes() for name in PACKAGE_FILES if (self.root / name).is_file()}

    def sources(self) -> dict[str, bytes]:
        """Return the project's own files by relative name. They enter the manifest, so none may hold a credential."""
        content = self._files()
        Refused.raise_all(self._credentials_in(content))
        return content

    def typed_out_secrets(self) -> list[Problem]:
        return self._credentials_in(self._files())

    def _credentials_in(self, content: dict[str, bytes]) -> list[Problem]:
        fix = "Read it with env_var(), and give the pod that variable through `secrets` in k8s.yml."
        return typed_secrets.source_problems(self.root, content, (PROJECT_FILE, "vars.yml"), fix)

    def _files(self) -> dict[str, bytes]:
        content = {}
        ignored = ignores.Ignores(self.root, [ignores.DBT])
        for name in _TOP_FILES:
            path = self.root / name
            if path.is_file():
                files.require_inside(path, self.root)
                content[name] = path.read_bytes()
        for folder in self._source_folders():
            skip = (*_NOT_DBT, self.packages_folder) if folder == "." else ()
            prefix = "" if folder == "." else f"{folder}/"
            for name, file in files.walk(self.root / folder, self.root, skip):
                if name.lower().endswith(_READ_BY_DBT) and prefix + name not in ignored:
                    content[prefix + name] = files.read(file)
        return content

    def _source_folders(self) -> Iterator[str]:
        """Yield each folder that dbt reads, relative to the project."""
        for key, default in _FOLDERS.items():
            paths = self.get(key, [default] if default else [])
            if not isinstance(paths, list):
                paths = [paths]
            for path in paths:
                folder = os.path.normpath(str(path))
                if os.path.isabs(folder) or folder.split(os.sep)[0] == "..":
                    where = self.tree.at.get(key, Where(self.root / PROJECT_FILE))
                    fix = "Move it in, or make it a local package."
                    raise BadInput(f"{folder} lies outside the project", where, fix)
                yield folder

    def package_sources(self) -> dict[str, bytes]:
        """Return the installed packages' files, by their names relative to the packages' common folder."""
        content = {}
        for folder, package in self.installed_packages().items():
            # A local package is installed as a link. Only its files are checked for credentials.
            of_package = package.sources() if package.root.is_symlink() else package._files()
            for name, data in of_package.items():
                content[f"{folder}/{name}"] = data
        return content
