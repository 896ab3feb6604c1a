"""Configs that differ at every parse, because they hold the time or the invocation's id.

Such a config is compared by the text that it was rendered from. The node's code, its macros, the vars and the variables
are compared anyway, which leaves its YAML.
"""

import re
from collections.abc import Mapping
from typing import Any

from dagship.engines.dbt.project import PROJECT_FILE
from dagship.engines.dbt.project_files import CONFIG_SECTIONS, File, ProjectFiles, properties_file
from dagship.engines.dbt.tracing import Reach

_NAMES = ("invocation_id", "run_started_at", "invocation_args_dict", "thread_id", "datetime", "random")
_IN_TEMPLATE = re.compile(rf"\{{[{{%][^}}]*\b({'|'.join(_NAMES)})\b")
# dbt renders these only when it runs them.
_HOOKS = re.compile(r"\+?(pre|post)[-_]hook")


class Volatility:
    def __init__(self, texts: ProjectFiles, of_vars: Reach) -> None:
        self._texts = texts
        self._has_volatile_vars = not of_vars.words.isdisjoint(_NAMES)
        self._by_file: dict[File, bool] = {}
        self._by_kind: dict[tuple[str, str], bool] = {}

    def in_config(self, entry: Mapping[str, Any], reach: Reach) -> bool:
        sets_config = "config" in reach.words or "set_sql_header" in reach.words
        if sets_config and (not reach.words.isdisjoint(_NAMES) or (self._has_volatile_vars and "var" in reach.words)):
            return True
        kind = entry["package_name"], entry["resource_type"]
        if kind not in self._by_kind:
            self._by_kind[kind] = self._is_volatile(self.project_configs(entry))
        return self._by_kind[kind] or self.in_properties(entry)

    def in_properties(self, entry: Mapping[str, Any]) -> bool:
        file = properties_file(entry)
        if file is None:
            return False
        if file not in self._by_file:
            self._by_file[file] = self._is_volatile(self._texts.content.get(file, b"").decode(errors="replace"))
        return self._by_file[file] and self._is_volatile(self.properties(entry))

    def project_configs(self, entry: Mapping[str, Any]) -> list[Any]:
        """Return the sections that configure this kind of resource, from the project's and its package's settings."""
        configs = []
        for package in (self._texts.name, entry["package_name"]):
            for section in CONFIG_SECTIONS.get(entry["resource_type"], ()):
                configs.append(self._texts.parsed((package, PROJECT_FILE)).get(section))
        return configs

    def properties(self, entry: Mapping[str, Any]) -> Any:
        """Return the part of a YAML file that describes this resource, or all of the file if no part has its name."""
        file = properties_file(entry)
        if file is None:
            return None
        # A generic test is written in the part of the resource that it tests.
        name = (entry.get("file_key_name") or "").partition(".")[2] or entry.get("source_name") or entry["name"]
        document = self._texts.parsed(file)
        parts = []
        for section in document.values():
            if isinstance(section, list):
                parts += section
        return [part for part in parts if isinstance(part, dict) and part.get("name") == name] or document

    def _is_volatile(self, value: Any) -> bool:
        if isinstance(value, dict):
            return any(self._is_volatile(item) for key, item in value.items() if not _HOOKS.fullmatch(str(key)))
        if isinstance(value, list):
            return any(map(self._is_volatile, value))
        return isinstance(value, str) and _IN_TEMPLATE.search(value) is not None
