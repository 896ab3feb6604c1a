"""A Dataform project in either layout, as one form that every CLI runs without npm."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dagship import files
from dagship.config import yaml_file
from dagship.config.dataform import Dataform
from dagship.config.jinja import map_text
from dagship.config.tree import free
from dagship.errors import BadInput, Where

OLD = "dataform.json"
CORE = "@dataform/core"
_KEYS = {
    "project": ("defaultProject", "defaultDatabase"),
    "location": ("defaultLocation", "defaultLocation"),
    "dataset": ("defaultDataset", "defaultSchema"),
    "assertion_dataset": ("defaultAssertionDataset", "assertionSchema"),
    "suffix": ("datasetSuffix", "schemaSuffix"),
}
_READ_BY_DATAFORM = (".sqlx", ".sql", ".js", ".yaml", ".yml", ".ipynb", ".json", ".md")


@dataclass(frozen=True)
class DataformProject:
    file: Path
    config: Dataform

    @property
    def root(self) -> Path:
        return self.file.parent

    @cached_property
    def _declared(self) -> dict[str, Any]:
        if self.file.name == OLD:
            return files.read_json(self.file)
        tree = yaml_file.load(self.file)
        return {
            key: map_text(value, str)
            if key == "vars" or (isinstance(value, str) and key.startswith(("default", "dataform")))
            else free(value)
            for key, value in tree.items()
        }

    @cached_property
    def package(self) -> dict[str, Any]:
        """package.json. One is made for a project that names its core in its settings, or the CLI would run npm each time."""
        found = files.read_json(self.root / "package.json") if (self.root / "package.json").is_file() else {}
        dependencies = dict(found.get("dependencies") or {})
        if core := self._declared.get("dataformCoreVersion"):
            dependencies[CORE] = core
        if not re.search(r"\d+\.\d+", str(dependencies.get(CORE))):
            raise BadInput(
                "the project names no version of Dataform's core",
                Where(self.file),
                f"Add dataformCoreVersion, or {CORE} in package.json.",
            )
        return {"name": found.get("name", ""), "dependencies": dependencies}

    @property
    def core(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.package["dependencies"][CORE])[:3]))

    def setting(self, name: str) -> str | None:
        return getattr(self.config, name) or self._declared.get(_KEYS[name][self.file.name == OLD])

    def settings(self, variables: Mapping[str, str], review: str | None = None) -> bytes:
        """As JSON, which is YAML too. Vars go here because `--vars` cuts values at , and =."""
        values = {key: value for key, value in self._declared.items() if key != "dataformCoreVersion"}
        given = {name: self.setting(name) for name in _KEYS} | {
            "suffix": "_".join(filter(None, (self.setting("suffix"), review)))
        }
        values |= {_KEYS[name][self.file.name == OLD]: value for name, value in given.items() if value}
        return json.dumps(values | {"vars": (values.get("vars") or {}) | dict(variables)}, indent=1).encode()

    @cached_property
    def sources(self) -> dict[str, bytes]:
        found = {
            f"{folder}/{name}": files.read(path)
            for folder in ("definitions", "includes")
            for name, path in files.walk(self.root / folder, self.root)
            if name.endswith(_READ_BY_DATAFORM) and not name.rpartition("/")[2].startswith(".")
        }
        for path in sorted(self.root.glob("*.js")):
            files.require_inside(path, self.root)
            found[path.name] = path.read_bytes()
        return found
