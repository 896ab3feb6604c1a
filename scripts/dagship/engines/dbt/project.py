"""dbt_project.yml, and the files that dbt reads because of it."""

import os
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
# Left out even where a path such as "." covers them.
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
        return default if value is None else jinja.resolve(free(value), {}, self.tree.at[key])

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
        packages = [package for tree in trees for package in tree.get("packages") or ()]
        # dbt prints each address as it installs the package.
        typed_secrets.remember(packages)
        return packages

    def installed_packages(self) -> dict[str, "DbtProject"]:
        found = sorted((self.root / self.packages_folder).glob(f"*/{PROJECT_FILE}"))
        return {path.parent.name: DbtProject.read(path.parent) for path in found}

    def package_files(self) -> dict[str, bytes]:
        return {name: path.read_bytes() for name in PACKAGE_FILES if (path := self.root / name).is_file()}

    def sources(self) -> dict[str, bytes]:
        """The project's own files, by relative name. They enter the manifest, so none may hold a credential."""
        content = self._files()
        Refused.raise_all(self._credentials_in(content))
        return content

    def typed_out_secrets(self) -> list[Problem]:
        return self._credentials_in(self._files())

    def _credentials_in(self, content: dict[str, bytes]) -> list[Problem]:
        fix = "Read it with env_var(), and give the pod that variable through `secrets` in k8s.yml."
        return typed_secrets.source_problems(self.root, content, (PROJECT_FILE, "vars.yml"), fix)

    def _files(self) -> dict[str, bytes]:
        found = {}
        ignored = ignores.Ignores(self.root, [ignores.DBT])
        for name in _TOP_FILES:
            if (path := self.root / name).is_file():
                files.require_inside(path, self.root)
                found[name] = path.read_bytes()
        for key, default in _FOLDERS.items():
            given = self.get(key, [default] if default else [])
            for folder in map(os.path.normpath, map(str, given if isinstance(given, list) else [given])):
                if os.path.isabs(folder) or folder.split(os.sep)[0] == "..":
                    where = self.tree.at.get(key, Where(self.root / PROJECT_FILE))
                    raise BadInput(
                        f"{folder} lies outside the project", where, "Move it in, or make it a local package."
                    )
                skip = (*_NOT_DBT, self.packages_folder) if folder == "." else ()
                prefix = "" if folder == "." else f"{folder}/"
                for name, file in files.walk(self.root / folder, self.root, skip):
                    if name.lower().endswith(_READ_BY_DBT) and prefix + name not in ignored:
                        found[prefix + name] = files.read(file)
        return found

    def package_sources(self) -> dict[str, bytes]:
        """The installed packages' files, relative to their common folder. A local one is a link, and is checked."""
        return {
            f"{folder}/{name}": data
            for folder, package in self.installed_packages().items()
            for name, data in (package.sources() if package.root.is_symlink() else package._files()).items()
        }
