"""config/<env> over config/base, as untyped trees."""

from pathlib import Path

from dagship.config import yaml_file
from dagship.config.tree import Map, merge
from dagship.errors import Problem, collect

BASE = "base"
LOCAL = "local"

# What `local` never takes from `base`: places outside this machine that a stage would write to.
_REMOTE_KEYS = {"airflow": ("dags_path", "state_path"), "airbyte": ("airbyte_url",)}
_REMOTE_FILES = ("publish", "datahub", "looker", "bi")
# One spelling in the environment replaces another in base.
_SPELLINGS = (
    {"schedule", "schedule_interval"},
    {"max_active_tasks", "concurrency"},
    {"limits", "limit"},
    {"node_selector", "node_selectors"},
    {"resources", "container_resources"},
    {"schema", "dataset"},
    {"database", "project", "dbname"},
    {"password", "pass"},
)
_PLACES_WITH_SPELLINGS = ("dag", "resources", "operator_args")


def environments(root: Path) -> set[str]:
    return {path.name for path in root.glob("config/*") if path.is_dir() and not path.name.startswith(".")}


def read_layer(root: Path, name: str, problems: list[Problem]) -> dict[str, Map]:
    folder = root / "config" / name
    layer = {}
    for stem in sorted({path.stem for path in folder.glob("[!.]*") if path.suffix in yaml_file.SUFFIXES}):
        with collect(problems):
            if path := yaml_file.find(folder, stem):
                layer[stem] = yaml_file.load(path)
    return layer


def read(root: Path, env: str, problems: list[Problem]) -> dict[str, Map]:
    trees = {stem: merge(Map(tree.where), tree) for stem, tree in read_layer(root, BASE, problems).items()}
    if env == LOCAL:
        trees = {stem: tree for stem, tree in trees.items() if stem not in _REMOTE_FILES}
        for stem in _REMOTE_KEYS.keys() & trees.keys():
            for key in _REMOTE_KEYS[stem]:
                trees[stem].pop(key, None)
    if env != BASE:
        for stem, upper in read_layer(root, env, problems).items():
            trees[stem] = over(trees.get(stem, Map(upper.where)), upper)
    return trees


def over(lower: Map, upper: Map) -> Map:
    """`lower` loses the keys that `upper` spells another way."""
    _drop_other_spellings(lower, upper)
    return merge(lower, upper)


def _drop_other_spellings(lower: Map, upper: Map) -> None:
    for names in _SPELLINGS:
        if names & upper.keys():
            for name in names - upper.keys():
                lower.pop(name, None)
    for key in _PLACES_WITH_SPELLINGS:
        if isinstance(lower.get(key), Map) and isinstance(upper.get(key), Map):
            _drop_other_spellings(lower[key], upper[key])
