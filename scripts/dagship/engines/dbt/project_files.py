"""The files of a project and of its packages, found by the names that the manifest gives them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import yaml

from dagship.engines.dbt.project import PROJECT_FILE

# A file is known by its package's name and its path within the package.
File = tuple[str, str]

# These sections of dbt_project.yml configure each kind of resource. dbt copies them into the manifest.
CONFIG_SECTIONS = {
    "model": ("models",),
    "operation": ("models",),
    "seed": ("seeds",),
    "snapshot": ("snapshots",),
    "test": ("tests", "data_tests"),
    "unit_test": ("unit_tests",),
    "source": ("sources",),
    "function": ("functions",),
    "analysis": ("analyses",),
    "exposure": ("exposures",),
    "metric": ("metrics",),
    "semantic_model": ("semantic-models",),
    "saved_query": ("saved-queries",),
}
# All that dbt takes from these files is in the manifest: properties, selectors, docs blocks, and which files count.
_SHOWN_BY_THE_MANIFEST = re.compile(r".*/.*\.ya?ml|.*\.md|dbt_project\.yml|selectors\.yml|\.dbtignore", re.DOTALL)


@dataclass(frozen=True)
class ProjectFiles:
    name: str
    sources: Mapping[str, bytes]
    # This gives the folder of each installed package, by the package's name.
    package_folders: Mapping[str, str] = field(default_factory=dict)
    package_sources: Mapping[str, bytes] = field(default_factory=dict)
    _parsed: dict[File, Any] = field(default_factory=dict)

    @cached_property
    def content(self) -> dict[File, bytes]:
        names = {folder: name for name, folder in self.package_folders.items()}
        content = {(self.name, path): data for path, data in self.sources.items()}
        for path, data in self.package_sources.items():
            folder, _, inner = path.partition("/")
            content[names.get(folder, folder), inner] = data
        return content

    @property
    def packages(self) -> list[str]:
        return [self.name, *sorted(self.package_folders)]

    def parsed(self, file: File) -> dict[Any, Any]:
        """Return the content of a YAML file, which dbt has already accepted."""
        if file not in self._parsed:
            self._parsed[file] = yaml.load(self.content.get(file, b""), yaml.CSafeLoader) or {}
        return dict(self._parsed[file])

    def settings(self, package: str) -> dict[Any, Any]:
        """Return a package's dbt_project.yml, without the sections that configure its resources."""
        sections = {section for names in CONFIG_SECTIONS.values() for section in names}
        return {key: value for key, value in self.parsed((package, PROJECT_FILE)).items() if key not in sections}

    def untraced(self, entries: Iterable[Mapping[str, Any]]) -> dict[File, bytes]:
        """Return the files that none of the manifest's entries accounts for."""
        traced = set()
        fixtures = set()
        for entry in entries:
            traced.add(own_file(entry))
            if entry.get("resource_type") == "unit_test":
                fixtures |= {rows.get("fixture") for rows in (*entry["given"], entry["expect"])}
        untraced = {}
        for file in sorted(self.content.keys() - traced):
            _, path = file
            if _SHOWN_BY_THE_MANIFEST.fullmatch(path):
                continue
            if "/fixtures/" in path and PurePosixPath(path).stem in fixtures:
                continue
            untraced[file] = self.content[file]
        return untraced


def own_file(entry: Mapping[str, Any]) -> File:
    return entry.get("package_name", ""), (entry.get("original_file_path") or "").removeprefix("./")


def properties_file(entry: Mapping[str, Any]) -> File | None:
    """Return the YAML file that describes a resource."""
    if patch := entry.get("patch_path"):
        package, _, path = patch.rpartition("://")
        return package or entry["package_name"], path.removeprefix("./")
    package, path = own_file(entry)
    if path.endswith((".yml", ".yaml")) and path != PROJECT_FILE:
        return package, path
    return None
