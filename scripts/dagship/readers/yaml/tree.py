"""The model tree under dags/: a folder is a DAG, and a YAML file is a task."""

from dataclasses import dataclass, field
from pathlib import Path

from dagship import files
from dagship.config import yaml_file
from dagship.config.settings import Settings
from dagship.config.tree import Map
from dagship.config.yaml_dags import Metadata
from dagship.errors import BadInput, Problem, Where, collect
from dagship.graph import ids, schedules
from dagship.graph.drafts import Folder, Scoped
from dagship.graph.model import Dag
from dagship.readers import engine_dag
from dagship.readers.handwritten import FOLDER, RULE_SUFFIX
from dagship.readers.yaml import task_files

_METADATA = "METADATA"
_DECORATOR = ".decorator"


@dataclass(frozen=True)
class Tree:
    folders: list[Folder] = field(default_factory=list)
    decorators: list[Scoped] = field(default_factory=list)
    rules: list[Scoped] = field(default_factory=list)


def read(settings: Settings, problems: list[Problem]) -> Tree:
    by_folder, rules = _list_files(settings.root, problems)
    tree = Tree(rules=rules)
    metadata: dict[str, Map] = {}
    unreadable_metadata = []
    # Once METADATA and the decorators are taken out of a folder's files, the rest are its tasks.
    for parent, paths in by_folder.items():
        if path := paths.pop(_METADATA, None):
            loaded = yaml_file.try_load(path, problems)
            if loaded is None:
                unreadable_metadata.append(Scoped(parent, _METADATA, path))
            metadata[parent] = loaded or Map(Where(path))
        decorator_stems = [stem for stem in paths if stem.endswith(_DECORATOR)]
        for stem in decorator_stems:
            tree.decorators.append(Scoped(parent, stem.removesuffix(_DECORATOR), paths.pop(stem)))

    for path in by_folder.pop("", {}).values():
        problems.append(Problem("a task needs a folder, which is its DAG", Where(path), "Move it into one."))
    for parent, paths in sorted(by_folder.items()):
        if paths:
            folder = _folder(settings, parent, metadata, problems)
            _add_tasks(folder, paths, unreadable_metadata, problems)
            tree.folders.append(folder)
    return tree


def _list_files(root: Path, problems: list[Problem]) -> tuple[dict[str, dict[str, Path]], list[Scoped]]:
    """The YAML files, by folder and then by name without the suffix, and the files of rules."""
    by_folder: dict[str, dict[str, Path]] = {}
    rules = []
    for name, file in files.walk(root / FOLDER, root):
        is_hidden = "/." in f"/{name}"
        if is_hidden:
            continue
        parent, _, leaf = name.rpartition("/")
        stem, _, suffix = leaf.rpartition(".")
        if leaf.endswith(RULE_SUFFIX):
            rules.append(Scoped(parent, leaf, Path(file)))
        elif f".{suffix.lower()}" in yaml_file.SUFFIXES:
            if stem.upper() == _METADATA:
                stem = _METADATA
            paths = by_folder.setdefault(parent, {})
            if stem in paths:
                problems += yaml_file.both_suffixes(Path(file)).problems
            paths[stem] = Path(file)
    return by_folder, rules


def _add_tasks(
    folder: Folder, paths: dict[str, Path], unreadable_metadata: list[Scoped], problems: list[Problem]
) -> None:
    lacks_defaults = any(scoped.reaches(folder) for scoped in unreadable_metadata)
    folder.is_broken |= lacks_defaults
    for stem, path in paths.items():
        data = yaml_file.try_load(path, problems)
        if lacks_defaults:
            # Without its defaults a task cannot be judged, beyond whether its file is valid YAML.
            data = None
        task_files.add(folder, stem, path, data, problems)


def _folder(settings: Settings, path: str, metadata: dict[str, Map], problems: list[Problem]) -> Folder:
    where = metadata[path].where if path in metadata else Where(settings.root / FOLDER / path, 0)
    merged = _inherited_metadata(path, metadata, where)
    defaults = merged["default_args"] if isinstance(merged.get("default_args"), Map) else Map(where)
    default_id = path.replace("/", "_")
    dag = stand_in = task_files.stand_in(default_id, path, where)
    with collect(problems):
        if "dag_id" not in merged and ids.legal(default_id) != default_id:
            fix = "Rename the folder, or set dag_id in its METADATA.yml."
            raise BadInput(f'"{default_id}" is not an Airflow DAG id', where, fix)
        config = Metadata.read(merged.without("default_args"))
        arguments = config.given("failure_handlers", "sensors")
        default_args = task_files.default_arguments(defaults, config.timezone)
        handlers = config.failure_handlers
        if handlers is None:
            handlers = settings.airflow.failure_handlers
        dag_id = arguments.pop("dag_id", default_id)
        schedule = schedules.take(arguments, default_args, merged.at.get("catchup", where))
        dag = Dag(
            id=dag_id,
            where=where,
            schedule=schedule,
            arguments=arguments,
            default_args=default_args,
            failure_handlers=engine_dag.handlers(handlers),
            path=path,
            sensors=config.sensors.given() if config.sensors else {},
        )
    return Folder(path, dag, names=task_files.shared_names(settings), defaults=defaults, is_broken=dag is stand_in)


def _inherited_metadata(path: str, metadata: dict[str, Map], where: Where) -> Map:
    """Merge the METADATA files from the top folder down to `path`. Only `dag_id` is not inherited."""
    merged = Map(where)
    parts = path.split("/")
    for depth in range(len(parts) + 1):
        merged.pop("dag_id", None)
        if layer := metadata.get("/".join(parts[:depth])):
            merged = Metadata.overlay(merged, layer)
    return merged
