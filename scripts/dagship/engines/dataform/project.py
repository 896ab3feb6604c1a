"""Reads a Dataform project, whether its settings are in dataform.json or in workflow_settings.yaml.

Both layouts are brought into one form, which every version of the CLI runs without starting npm.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from dagship import files
from dagship.config import yaml_file
from dagship.config.dataform import Dataform
from dagship.config.jinja import map_text
from dagship.config.tree import free
from dagship.errors import BadInput, Where

OLD = "dataform.json"
CORE = "@dataform/core"


class _Key(NamedTuple):
    in_yaml: str
    in_json: str


# These are Dataform's own names for the settings that dataform.yml can override.
_KEYS = {
    "project": _Key(in_yaml="defaultProject", in_json="defaultDatabase"),
    "location": _Key(in_yaml="defaultLocation", in_json="defaultLocation"),
    "dataset": _Key(in_yaml="defaultDataset", in_json="defaultSchema"),
    "assertion_dataset": _Key(in_yaml="defaultAssertionDataset", in_json="assertionSchema"),
    "suffix": _Key(in_yaml="datasetSuffix", in_json="schemaSuffix"),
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
        """What the project's own settings file says."""
        if self.file.name == OLD:
            return files.read_json(self.file)
        declared = {}
        for key, value in yaml_file.load(self.file).items():
            is_text_setting = isinstance(value, str) and key.startswith(("default", "dataform"))
            if key == "vars" or is_text_setting:
                declared[key] = map_text(value, str)
            else:
                declared[key] = free(value)
        return declared

    @cached_property
    def package(self) -> dict[str, Any]:
        """The name and dependencies for package.json.

        A core that the settings name becomes a dependency here, or the CLI would run npm each time.
        """
        path = self.root / "package.json"
        own_package = files.read_json(path) if path.is_file() else {}
        dependencies = dict(own_package.get("dependencies") or {})
        if core := self._declared.get("dataformCoreVersion"):
            dependencies[CORE] = core
        if not re.search(r"\d+\.\d+", str(dependencies.get(CORE))):
            raise BadInput(
                "the project names no version of Dataform's core",
                Where(self.file),
                f"Add dataformCoreVersion, or {CORE} in package.json.",
            )
        return {"name": own_package.get("name", ""), "dependencies": dependencies}

    @property
    def core(self) -> tuple[int, ...]:
        """The version of Dataform's core, such as (3, 0, 69)."""
        numbers = re.findall(r"\d+", self.package["dependencies"][CORE])
        return tuple(map(int, numbers[:3]))

    def _key(self, name: str) -> str:
        return _KEYS[name].in_json if self.file.name == OLD else _KEYS[name].in_yaml

    def setting(self, name: str) -> str | None:
        """The value in dataform.yml, or else that in the project's own settings file."""
        return getattr(self.config, name) or self._declared.get(self._key(name))

    def settings(self, variables: Mapping[str, str], review: str | None = None) -> bytes:
        """The settings file that the CLI gets. It is JSON, which is YAML too.

        Vars go here because `--vars` cuts values at , and =.
        """
        values = {key: value for key, value in self._declared.items() if key != "dataformCoreVersion"}
        overrides = {name: self.setting(name) for name in _KEYS}
        overrides["suffix"] = "_".join(part for part in (overrides["suffix"], review) if part)
        for name, value in overrides.items():
            if value:
                values[self._key(name)] = value
        values["vars"] = (values.get("vars") or {}) | dict(variables)
        return json.dumps(values, indent=1).encode()

    @cached_property
    def sources(self) -> dict[str, bytes]:
        """The content of each file that Dataform reads, by its path in the project."""
        sources = {}
        for folder in ("definitions", "includes"):
            for name, file in files.walk(self.root / folder, self.root):
                is_hidden = name.rpartition("/")[2].startswith(".")
                if name.endswith(_READ_BY_DATAFORM) and not is_hidden:
                    sources[f"{folder}/{name}"] = files.read(file)
        for path in sorted(self.root.glob("*.js")):
            files.require_inside(path, self.root)
            sources[path.name] = path.read_bytes()
        return sources
