"""The files of config/base and config/<env>, as untyped trees."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dagship.config import yaml_file
from dagship.config.section import IGNORED_PREFIXES, Section, also
from dagship.config.tree import Map, Nulls
from dagship.errors import Problem, collect

BASE = "base"
LOCAL = "local"

# What `local` never takes from `base`: places outside this machine that a stage would write to.
_REMOTE_KEYS = {"airflow": ("dags_path", "state_path"), "airbyte": ("airbyte_url",)}
_REMOTE_FILES = ("publish", "datahub", "looker", "bi")


class AdapterFile(Section):
    """The fields of <target_type>.yml that dbt's adapters know by several names. Only dbt judges the file."""

    schema_: Any = also("schema", "dataset")
    database: Any = also("database", "project", "dbname")
    password: Any = also("password", "pass")


def environments(root: Path) -> set[str]:
    return {path.name for path in root.glob("config/*") if path.is_dir() and not path.name.startswith(".")}


def read_layer(root: Path, name: str, problems: list[Problem]) -> dict[str, Map]:
    folder = root / "config" / name
    stems = {path.stem for path in folder.glob("*") if path.suffix in yaml_file.SUFFIXES}
    layer = {}
    # profiles.yml is dbt's own file, which DBT_PROFILES_DIR may place here.
    for stem in sorted(stem for stem in stems - {"profiles"} if not stem.startswith(IGNORED_PREFIXES)):
        with collect(problems):
            if path := yaml_file.find(folder, stem):
                layer[stem] = yaml_file.load(path)
    return layer


def read(root: Path, env: str, problems: list[Problem]) -> dict[str, list[Map]]:
    """By stem, the files that apply to `env`: base's, and then its own."""
    base = read_layer(root, BASE, problems)
    if env == LOCAL:
        base = _without_remote_places(base)
    own = {} if env == BASE else read_layer(root, env, problems)
    files: dict[str, list[Map]] = {}
    for layer in (base, own):
        for stem, tree in layer.items():
            files.setdefault(stem, []).append(tree)
    return files


def _without_remote_places(layer: dict[str, Map]) -> dict[str, Map]:
    return {
        stem: tree.without(*_REMOTE_KEYS.get(stem, ())) for stem, tree in layer.items() if stem not in _REMOTE_FILES
    }


def stack(model: type[Section], trees: Iterable[Map], nulls: Nulls = "remove") -> Map:
    """One or more trees, each laid over those before it."""
    first, *others = trees
    merged = Map(first.where)
    for tree in (first, *others):
        merged = model.overlay(merged, tree, nulls)
    return merged
