"""The one dbt target of an environment: from config/, or from the project's own profiles.yml."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from dagship import secrets
from dagship.config import jinja, layers, typed_secrets, yaml_file
from dagship.config.settings import Settings
from dagship.config.tree import Map, free, leaves, locate
from dagship.config.typed_secrets import TypedOut
from dagship.engines.dbt.project import DbtProject
from dagship.errors import BadInput, Problem, Where, nearest
from dagship.secrets import forms
from dagship.secrets.names import Suspicion

# A place field decides where data goes. A login field only says who is asking.
PLACE_FIELDS = frozenset({"schema", "dataset", "database", "dbname", "project", "catalog", "path"})
LOGIN_FIELDS = frozenset(
    {"user", "username", "client_id", "keyfile", "impersonate_service_account", "sslcert", "sslkey"}
)
_TEXT_FIELDS = PLACE_FIELDS | LOGIN_FIELDS | {"host", "account", "role", "warehouse", "password", "pass", "token"}


class Variable(NamedTuple):
    """This is one call of env_var() in a profile."""

    name: str
    # These keys lead to the field that holds the call.
    path: list[str]
    has_default: bool
    where: Where

    @property
    def is_in_place_field(self) -> bool:
        return self.path[0] in PLACE_FIELDS

    @property
    def is_in_login_field(self) -> bool:
        """Tell whether its field says who is asking, be that secret or not."""
        return any(step in LOGIN_FIELDS or secrets.is_secret(step) or step.endswith("key_id") for step in self.path)


class _Lifted(NamedTuple):
    # These are the profile's fields, with a variable in place of each credential that was typed out.
    fields: dict[str, Any]
    # These are the values of those variables, by name.
    credentials: dict[str, str]


@dataclass(frozen=True)
class Profile:
    name: str
    target: str
    adapter: str
    fields: dict[str, Any]
    tree: Map
    is_own_file: bool = False

    def text(self) -> str:
        """Return the text of profiles.yml. A credential that was typed out is read from a variable instead."""
        return self._as_yaml(self._lifted.fields)

    def text_with_credentials(self) -> str:
        """This text is for a laptop's own Airflow, which starts dbt without dagship. It must stay out of build/."""
        return self._as_yaml(self.fields)

    def _as_yaml(self, fields: dict[str, Any]) -> str:
        content = {self.name: {"target": self.target, "outputs": {self.target: fields}}}
        return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=1000)

    def in_schema(self, schema: str, target: str) -> "Profile":
        key = "dataset" if "dataset" in self.fields else "schema"
        return replace(self, fields=self.fields | {key: schema}, target=target)

    def variables(self) -> Iterator[Variable]:
        for path, value in leaves(self._lifted.fields):
            if not isinstance(value, str):
                continue
            for match in jinja.ENV_VAR.finditer(value):
                yield Variable(
                    name=match[1],
                    path=[str(step) for step in path],
                    has_default=bool(match[2]),
                    where=locate(self.tree, path),
                )

    def variable_names(self) -> set[str]:
        return {variable.name for variable in self.variables()}

    @cached_property
    def typed_out(self) -> list[TypedOut]:
        candidates = typed_secrets.in_values(self.fields, is_profile=True)
        return [typed for typed in candidates if not typed_secrets.is_waived(locate(self.tree, typed.path))]

    @cached_property
    def _lifted(self) -> _Lifted:
        values: dict[str, str] = {}

        def lift(typed: TypedOut) -> str:
            text = typed.text
            for start, end in reversed(typed.spans):
                name = f"DAGSHIP_SECRET_{len(values) + 1}"
                values[name] = text[start:end]
                text = text[:start] + _lookup(name, text[:start]) + text[end:]
            return text

        return _Lifted(typed_secrets.rewritten(self.fields, self.typed_out, lift), values)

    def credential_values(self) -> dict[str, str]:
        """Return the variables that `text` reads in place of what was typed out."""
        values = dict(self._lifted.credentials)
        for name, text in values.items():
            # A password can hold braces without being a template.
            with suppress(BadInput):
                values[name] = jinja.resolve(text, {}, None)
        return values

    @cached_property
    def secret_variables(self) -> set[str]:
        """These variables are read where a credential belongs, whatever they are called."""
        texts: list[str] = []
        for _, text, level in typed_secrets.judged(self._lifted.fields, is_profile=True):
            if level >= Suspicion.UNLESS_PLAIN:
                texts.append(text)
            else:
                texts += forms.looked_up(text)
        names = set(self._lifted.credentials)
        for text in texts:
            names.update(match[1] for match in jinja.ENV_VAR.finditer(text))
        return names

    def without_secrets(self) -> "Profile":
        return replace(self, fields=self._lifted.fields)

    def exposed(self, settings: Settings) -> list[Problem]:
        """Return a problem for each typed-out credential, which would be shipped with the profile."""
        if settings.is_local:
            # The profile of `local` goes to no one else.
            return []
        fix = "Write \"{{ env_var('DBT_ENV_SECRET_...') }}\", and give the pod that variable through `secrets` in k8s.yml."
        return [
            typed_secrets.problem(typed.name, locate(self.tree, typed.path), "the profile that tasks get", fix)
            for typed in self.typed_out
        ]


def _lookup(name: str, before: str) -> str:
    """Return Jinja that reads the variable `name`, to be placed after the text `before`."""
    is_in_expression = before.count("{{") > before.count("}}")
    quotes = re.findall("[\"']", before)
    if is_in_expression and quotes:
        # The place is within a string, such as the default of an env_var(), which has to be closed and reopened.
        quote = quotes[-1]
        return f"{quote} ~ env_var('{name}') ~ {quote}"
    return f"{{{{ env_var('{name}') }}}}"


def read(settings: Settings, project: DbtProject) -> Profile:
    name = settings.dbt.profile_name or project.get("profile")
    if not name:
        raise BadInput('"profile" is missing', project.tree.where, "Name the profile that the project uses.")
    if settings.dbt.target_type:
        profile = _from_config(settings, str(name))
    else:
        profile = _from_own_file(settings, project, str(name))
    for typed in profile.typed_out:
        typed.remember()
    for variable in profile.secret_variables & os.environ.keys():
        secrets.remember(os.environ[variable])
    return profile


def _fields(tree: Map) -> dict[str, Any]:
    return {
        key: str(value) if key in _TEXT_FIELDS and isinstance(value, str) else free(value)
        for key, value in tree.items()
    }


def _from_config(settings: Settings, name: str) -> Profile:
    adapter = str(settings.dbt.target_type)
    tree = settings.trees.get(adapter)
    if tree is None:
        fix = nearest(adapter, settings.trees) or f"Add config/base/{adapter}.yml with the connection's fields."
        raise BadInput(f"there is no {adapter}.yml for this target_type", settings.where("dbt", "target_type"), fix)
    target = settings.dbt.target or ("local" if settings.is_local else "env_execution")
    # `type` is the first field, and target_type wins over a `type` in the adapter's file.
    fields = {"type": adapter} | _fields(tree) | {"type": adapter}
    return Profile(name=name, target=target, adapter=adapter, fields=fields, tree=tree)


def _find_own_file(settings: Settings, project: DbtProject) -> Path:
    folders = [os.environ.get("DBT_PROFILES_DIR"), settings.root, Path.home() / ".dbt"]
    candidates = [settings.root / folder / "profiles.yml" for folder in folders if folder]
    paths = [path for path in candidates if path.is_file()]
    if not paths:
        fix = "Add a profiles.yml, or set target_type in config/base/dbt.yml."
        raise BadInput("the project has no connection settings", locate(project.tree, ["profile"]), fix)
    return paths[0]


def _from_own_file(settings: Settings, project: DbtProject, name: str) -> Profile:
    profiles = yaml_file.load(_find_own_file(settings, project))
    profile = profiles.get(name)
    if not isinstance(profile, Map) or not isinstance(profile.get("outputs"), Map):
        raise BadInput(f'there is no profile "{name}" with outputs', locate(profiles, [name]), nearest(name, profiles))
    outputs = profile["outputs"]
    target = settings.dbt.target or settings.env
    if not settings.dbt.target and target not in outputs and target in (layers.LOCAL, layers.BASE):
        # Only `local` and `base` fall back on the profile's default target.
        target = str(jinja.resolve(profile.get("target", "default"), settings.vars, locate(profile, ["target"])))
    tree = outputs.get(target)
    if not isinstance(tree, Map):
        fix = f"Set `target` in config/{settings.env}/dbt.yml to one of {', '.join(outputs)}."
        raise BadInput(f'the profile "{name}" has no target "{target}"', profile.at["outputs"], fix)
    if not tree.get("type"):
        raise BadInput('"type" is missing', outputs.at[target], "Name the adapter, such as bigquery.")
    adapter = str(jinja.resolve(tree["type"], settings.vars, tree.at["type"]))
    return Profile(name=name, target=target, adapter=adapter, fields=_fields(tree), tree=tree, is_own_file=True)
