"""The one dbt target of an environment: from config/, or from the project's own profiles.yml."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from dagship import secrets
from dagship.config import jinja, layers, yaml_file
from dagship.config.settings import Settings
from dagship.config.tree import Map, free, leaves, locate
from dagship.engines.dbt.project import DbtProject
from dagship.errors import BadInput, Where, nearest

# Fields that decide where data goes, and fields that only say who is asking.
PLACE_FIELDS = frozenset({"schema", "dataset", "database", "dbname", "project", "catalog", "path"})
LOGIN_FIELDS = frozenset(
    {"user", "username", "client_id", "keyfile", "impersonate_service_account", "sslcert", "sslkey"}
)
_TEXT_FIELDS = PLACE_FIELDS | LOGIN_FIELDS | {"host", "account", "role", "warehouse", "password", "pass", "token"}


@dataclass(frozen=True)
class Profile:
    name: str
    target: str
    adapter: str
    fields: dict[str, Any]
    tree: Map
    is_own_file: bool = False

    def text(self) -> str:
        content = {self.name: {"target": self.target, "outputs": {self.target: self.fields}}}
        return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=1000)

    def in_schema(self, schema: str, target: str | None) -> "Profile":
        key = "dataset" if "dataset" in self.fields else "schema"
        return replace(self, fields=self.fields | {key: schema}, target=target or self.target)

    def variables(self) -> Iterator[tuple[str, list[str], bool, Where]]:
        """Each env_var(): its name, the path of its field, whether it has a default, and its position."""
        for path, value in leaves(self.fields):
            for match in jinja.ENV_VAR.finditer(value if isinstance(value, str) else ""):
                yield match[1], [str(step) for step in path], bool(match[2]), locate(self.tree, path)

    def typed_out_secrets(self) -> list[tuple[str | int, ...]]:
        return [
            path
            for path, value in leaves(self.fields)
            if isinstance(value, str) and secrets.is_typed_out(str(path[-1]), value)
        ]

    def without_secrets(self) -> "Profile":
        fields = jinja.map_text(self.fields, str)
        for *path, last in self.typed_out_secrets():
            holder = fields
            for step in path:
                holder = holder[step]
            holder[last] = f"{{{{ env_var('DBT_ENV_SECRET_{str(last).upper()}') }}}}"
        return replace(self, fields=fields)


def read(settings: Settings, project: DbtProject) -> Profile:
    name = settings.dbt.profile_name or project.get("profile")
    if not name:
        raise BadInput('"profile" is missing', project.tree.where, "Name the profile that the project uses.")
    profile = (
        _from_config(settings, str(name)) if settings.dbt.target_type else _from_own_file(settings, project, str(name))
    )
    for path in profile.typed_out_secrets():
        secrets.remember(dict(leaves(profile.fields))[path])
    return profile


def _fields(tree: Map) -> dict[str, Any]:
    return {
        key: str(value) if key in _TEXT_FIELDS and isinstance(value, str) else free(value)
        for key, value in tree.items()
    }


def _from_config(settings: Settings, name: str) -> Profile:
    adapter = str(settings.dbt.target_type)
    if (tree := settings.trees.get(adapter)) is None:
        fix = nearest(adapter, settings.trees) or f"Add config/base/{adapter}.yml with the connection's fields."
        raise BadInput(f"there is no {adapter}.yml for this target_type", settings.where("dbt", "target_type"), fix)
    target = settings.dbt.target or ("local" if settings.is_local else "env_execution")
    return Profile(name, target, adapter, {"type": adapter} | _fields(tree) | {"type": adapter}, tree)


def _from_own_file(settings: Settings, project: DbtProject, name: str) -> Profile:
    folders = [os.environ.get("DBT_PROFILES_DIR"), settings.root, Path.home() / ".dbt"]
    paths = [path for folder in folders if folder and (path := settings.root / folder / "profiles.yml").is_file()]
    if not paths:
        fix = "Add a profiles.yml, or set target_type in config/base/dbt.yml."
        raise BadInput("the project has no connection settings", locate(project.tree, ["profile"]), fix)
    profiles = yaml_file.load(paths[0])
    profile = profiles.get(name)
    if not isinstance(profile, Map) or not isinstance(outputs := profile.get("outputs"), Map):
        raise BadInput(f'there is no profile "{name}" with outputs', locate(profiles, [name]), nearest(name, profiles))
    target = settings.dbt.target or settings.env
    if not settings.dbt.target and target not in outputs and target in (layers.LOCAL, layers.BASE):
        target = str(jinja.resolve(profile.get("target", "default"), settings.vars, locate(profile, ["target"])))
    if not isinstance(tree := outputs.get(target), Map):
        fix = f"Set `target` in config/{settings.env}/dbt.yml to one of {', '.join(outputs)}."
        raise BadInput(f'the profile "{name}" has no target "{target}"', profile.at["outputs"], fix)
    if not tree.get("type"):
        raise BadInput('"type" is missing', outputs.at[target], "Name the adapter, such as bigquery.")
    adapter = str(jinja.resolve(tree["type"], settings.vars, tree.at["type"]))
    return Profile(name, target, adapter, _fields(tree), tree, is_own_file=True)
