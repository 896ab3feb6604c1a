"""Every file in config/ takes effect, is known to be harmless, or is refused."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from dagship.config import engine_files, layers, yaml_file
from dagship.config.dbt import COSMOS_DBT_KEYS
from dagship.config.section import IGNORED_PREFIXES
from dagship.config.tree import Map, branch
from dagship.errors import BadInput, Problem, Where, did_you_mean, typo_hint

# Files of dp projects that are accepted though nothing reads them, and why nothing does.
WITHOUT_EFFECT = {
    "docker": "tasks run in pods or on the worker",
    "ecs": "tasks run in pods or on the worker",
    "datahub_assertions": "`publish datahub` reads only datahub.yml",
}
# Files that do nothing until another file's key switches them on.
_SWITCHES = {"airbyte": ("ingestion", "enable"), "looker": ("bi", "is_bi_enabled")}
_DOCUMENTS = ("readme", "license", "codeowners", "thumbs")
_OR_IGNORE = "To keep it unread, start its name with x-."


def misplaced(root: Path, env: str, stems: Collection[str]) -> Iterator[Problem]:
    """What is never read because of its name or its folder. `stems` are the names of dagship's files."""
    folder = root / "config"
    environments = layers.environments(root)
    for path in sorted(folder.glob("*")):
        # With no environment in it, config/ may belong to another tool.
        is_ours = bool(environments) or _first_word(path) in (*stems, env)
        if is_ours and not path.is_dir() and not _is_harmless(path, root):
            fix = f"Move it into config/base/ or an environment's folder. {_OR_IGNORE}"
            yield Problem("a file directly in config/ is never read", Where(path), fix)
    for name in dict.fromkeys((layers.BASE, env)):
        for other in sorted(environments):
            if _is_misspelling(other, name, environments):
                yield Problem(f"{env} never reads this folder", Where(folder / other, 0), did_you_mean(name))
        for path in sorted((folder / name).glob("*")):
            if not _is_harmless(path, root):
                yield from _unread(path)


def _is_misspelling(other: str, name: str, environments: Collection[str]) -> bool:
    """Whether the folder `other` was meant to be `name`: it differs only in case, or in the order of its letters."""
    if other == name:
        return False
    if other.lower() == name.lower():
        return True
    # Beside a folder of the right name, the same letters may be another environment, as eu12 and eu21 are.
    if name != layers.BASE and name in environments:
        return False
    return sorted(other.lower()) == sorted(name.lower())


def _first_word(path: Path) -> str:
    return path.name.partition(".")[0].lower()


def _is_harmless(path: Path, root: Path) -> bool:
    if path.name.startswith(IGNORED_PREFIXES):
        return True
    if path.is_dir():
        return not path.is_symlink() and all(_is_harmless(inner, root) for inner in path.iterdir())
    if path.name == "profiles.yml":
        return (root / os.environ.get("DBT_PROFILES_DIR", "")).resolve() == path.parent.resolve()
    return _first_word(path) in _DOCUMENTS or path.name.endswith((".md", "~"))


def _unread(path: Path) -> Iterator[Problem]:
    if path.is_dir():
        fix = f"Move its files into config/{path.parent.name}/. {_OR_IGNORE}"
        yield Problem("a folder inside an environment's folder is never read", Where(path, 0), fix)
    elif not path.is_file():
        yield Problem("this leads to no file", Where(path, 0), "Repair the link, or remove it.")
    elif path.suffix not in yaml_file.SUFFIXES:
        fix = f"Write it as {_first_word(path)}.yml. {_OR_IGNORE}"
        yield Problem("only .yml and .yaml files are read here", Where(path), fix)
    elif path.stem == "profiles":
        fix = "Move it beside dbt_project.yml, or name this folder in DBT_PROFILES_DIR."
        yield Problem("dbt does not look for its profiles here", Where(path), fix)


def unknown(root: Path, files: Mapping[str, list[Map]], adapter: object, stems: Collection[str]) -> Iterator[Problem]:
    """Files that are neither dagship's nor an adapter's in use. `adapter` is this environment's target_type."""
    known = [*stems, str(adapter)] if adapter else stems
    for stem in sorted(files.keys() - {*stems, str(adapter)}):
        for tree in files[stem]:
            layer = tree.where.path.parent.name
            if layer == layers.BASE and _is_some_target_type(root, stem):
                continue
            if hint := typo_hint(stem.lower(), known):
                yield Problem(f'unknown config file "{stem}"', tree.where, hint)
                continue
            reason = f'target_type is "{adapter}"' if adapter else "dbt.yml sets no target_type"
            yield Problem(
                f"{tree.where.path.name} is never read: it is no file of dagship's, and {reason}",
                tree.where,
                f"If it holds a dbt connection, set `target_type: {stem}` in config/{layer}/dbt.yml. {_OR_IGNORE}",
            )


def _is_some_target_type(root: Path, stem: str) -> bool:
    for env in layers.environments(root):
        try:
            path = yaml_file.find(root / "config" / env, "dbt")
            if path and yaml_file.load(path).get("target_type") == stem:
                return True
        except BadInput:
            # That environment reports its own mistake, and until it is mended it may mean this file.
            return True
    return False


def for_another_project(root: Path, trees: Mapping[str, Map]) -> Iterator[Problem]:
    """Valid files and keys that nothing in this project reads."""
    detected = engine_files.detect(root)
    engine = detected.engine if detected else None
    if trees.get("dataform") and engine != "dataform":
        if engine == "dbt":
            fix = "For dbt, use dbt.yml and the adapter's file."
        else:
            fix = "Add workflow_settings.yaml, or remove it."
        yield Problem("dataform.yml has no effect: this is no Dataform project", trees["dataform"].where, fix)
    if engine == "dataform":
        yield from _only_for_dbt(root, trees)
    for stem, (switch, key) in _SWITCHES.items():
        if trees.get(stem) and not any(root.glob(f"config/*/{switch}.y*ml")):
            fix = f"Add {switch}.yml with `{key}: yes`, or with `{key}: no` to keep it switched off."
            yield Problem(f"{stem}.yml has no effect without {switch}.yml", trees[stem].where, fix)


def _only_for_dbt(root: Path, trees: Mapping[str, Map]) -> Iterator[Problem]:
    nothing = Map(Where(root))
    cosmos = trees.get("cosmos", nothing)
    arguments = branch(cosmos, "operator_args")
    execution, bash = trees.get("execution_env", nothing), trees.get("bash", nothing)
    # YAML DAGs read these vars as ${ vars.x }, whatever the engine is.
    has_yaml_dags = any((root / name).is_dir() for name in ("dags", "jobs"))
    for tree in (
        trees.get("dbt", nothing),
        cosmos.without("operator_args"),
        arguments.only(key for key in arguments if key in COSMOS_DBT_KEYS),
        execution.only(execution.keys() & {"execution_script"}),
        bash.only(bash.keys() & {"execution_script"}),
    ):
        for key in tree:
            if not key.startswith(IGNORED_PREFIXES) and not (key == "vars" and has_yaml_dags):
                fix = "Dataform's settings belong in dataform.yml."
                yield Problem(f'"{key}" is for dbt, and this is a Dataform project', tree.at[key], fix)
