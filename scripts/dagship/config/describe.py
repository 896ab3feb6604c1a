"""The merged settings as `dagship config` shows them, and the keys that have no effect."""

import json
from collections.abc import Iterator
from typing import Any

from dagship import secrets
from dagship.config import inventory, typed_secrets
from dagship.config.section import Section
from dagship.config.settings import SECTIONS, Settings
from dagship.config.tree import Bare, Map, free, leaves, locate, merge
from dagship.errors import Problem, Where
from dagship.secrets import forms

_NO_EFFECT = {
    ("airflow", "manifest_file_name"): "no manifest is read in Airflow",
    ("airflow", "manifest_dir_path"): "no manifest is read in Airflow",
    ("airflow", "check_all_deps_for_multiple_deps_tests"): "a test always waits for all its parents",
    ("airflow", "dag", "default_view"): "Airflow 3 has no such setting",
    ("airflow", "dag", "orientation"): "Airflow 3 has no such setting",
    ("dbt", "dbt_project_name"): "the name comes from dbt_project.yml",
    ("cosmos", "load_mode"): "the manifest is read in CI",
    ("cosmos", "operator_args", "install_deps"): "packages are installed when the image is built",
    ("cosmos", "operator_args", "retry_on_failure"): "`retries` decides",
    ("cosmos", "execution_config", "invocation_mode"): "dbt always runs as a process",
    ("cosmos", "execution_config", "test_indirect_selection"): "each test runs once, in the task that names it",
    ("cosmos", "execution_config", "virtualenv_dir"): "set dbt_executable_path instead",
}


def without_effect(settings: Settings) -> Iterator[Problem]:
    for (stem, *path), reason in _NO_EFFECT.items():
        node: Any = settings.trees
        for step in (stem, *path):
            node = node.get(step) if isinstance(node, dict) else None
        if node is not None:
            yield Problem(f'"{path[-1]}" has no effect: {reason}', settings.where(stem, *path))
    for stem, reason in inventory.WITHOUT_EFFECT.items():
        if settings.trees.get(stem):
            yield Problem(f"{stem}.yml has no effect: {reason}", settings.where(stem))


def _trees(settings: Settings) -> dict[str, Map]:
    """The merged files in order of name, with the vars of ~/.dagship.yml laid over dbt.yml."""
    trees = dict(settings.trees)
    if settings.global_vars:
        upper = Map(settings.global_tree.where)
        upper.put("vars", settings.global_tree["vars"], settings.global_tree.at["vars"])
        trees["dbt"] = merge(trees.get("dbt", Map(upper.where)), upper)
    return dict(sorted(trees.items()))


def values(settings: Settings) -> dict[str, Any]:
    """Each value as it was typed, with its field's type. A secret that was typed out is masked."""
    sections = settings.sections | {"dbt": settings.dbt.model_copy(update={"vars": settings.vars})}
    shown = {}
    for stem, tree in _trees(settings).items():
        typed = _typed(tree, sections.get(stem))
        credentials = typed_secrets.in_tree(tree, is_profile=stem not in SECTIONS)
        shown[stem] = typed_secrets.rewritten(typed, credentials, _masked)
    return shown


def _masked(typed: typed_secrets.TypedOut) -> str:
    return forms.replaced(typed.text, typed.spans, secrets.MASK)


def lines(settings: Settings) -> Iterator[tuple[str, str, Where]]:
    """Each single value as its dotted key, its JSON and the place that sets it."""
    trees = _trees(settings)
    for stem, tree in values(settings).items():
        for path, value in leaves(tree):
            key = ".".join(map(str, (stem, *path)))
            yield key, json.dumps(value, ensure_ascii=False), locate(trees[stem], path)


def _typed(raw: Any, parsed: Any) -> Any:
    """`raw` as plain data, in which a bare scalar has the type that validation gave it in `parsed`.

    A date or a duration stays the text that was typed.
    """
    if isinstance(parsed, Section):
        parsed = _by_every_spelling(parsed)
    if isinstance(raw, dict):
        known = parsed if isinstance(parsed, dict) else {}
        return {name: _typed(item, known.get(name)) for name, item in raw.items()}
    if isinstance(raw, list):
        items = parsed if isinstance(parsed, list) and len(parsed) == len(raw) else [None] * len(raw)
        return [_typed(item, other) for item, other in zip(raw, items, strict=True)]
    if isinstance(raw, Bare) and isinstance(parsed, str):
        return str(raw)
    if isinstance(parsed, float) and parsed.is_integer():
        return int(parsed)
    if isinstance(raw, Bare) and type(parsed) in (bool, int, float):
        return parsed
    return free(raw)


def _by_every_spelling(section: Section) -> dict[str, Any]:
    given = section.given()
    spelled = dict(given)
    for field, names in section.spellings().items():
        spelled |= dict.fromkeys(names, given.get(field))
    return spelled
