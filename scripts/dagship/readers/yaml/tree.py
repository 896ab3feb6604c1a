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
    tree = Tree()
    by_folder: dict[str, dict[str, Path]] = {}
    for name, file in files.walk(settings.root / FOLDER, settings.root):
        parent, _, leaf = name.rpartition("/")
        stem, _, suffix = leaf.rpartition(".")
        if "/." in f"/{name}":
            continue
        if leaf.endswith(RULE_SUFFIX):
            tree.rules.append(Scoped(parent, leaf, Path(file)))
        elif f".{suffix.lower()}" in yaml_file.SUFFIXES:
            stem = _METADATA if stem.upper() == _METADATA else stem
            found = by_folder.setdefault(parent, {})
            if stem in found:
                problems += yaml_file.both_suffixes(Path(file)).problems
            found[stem] = Path(file)
    metadata, unread = {}, []
    for parent, found in by_folder.items():
        if path := found.pop(_METADATA, None):
            if (loaded := yaml_file.try_load(path, problems)) is None:
                unread.append(Scoped(parent, _METADATA, path))
            metadata[parent] = loaded or Map(Where(path))
        for stem in [stem for stem in found if stem.endswith(_DECORATOR)]:
            tree.decorators.append(Scoped(parent, stem.removesuffix(_DECORATOR), found.pop(stem)))
    for parent, found in sorted(by_folder.items()):
        if found and not parent:
            problems += [
                Problem("a task needs a folder, which is its DAG", Where(path), "Move it into one.")
                for path in found.values()
            ]
        elif found:
            tree.folders.append(folder := _folder(settings, parent, metadata, problems))
            # Without their defaults the tasks cannot be judged, beyond their own YAML.
            lacks_defaults = any(scoped.reaches(folder) for scoped in unread)
            folder.is_broken |= lacks_defaults
            for stem, path in found.items():
                data = yaml_file.try_load(path, problems)
                task_files.add(folder, stem, path, None if lacks_defaults else data, problems)
    return tree


def _folder(settings: Settings, path: str, metadata: dict[str, Map], problems: list[Problem]) -> Folder:
    where = metadata[path].where if path in metadata else Where(settings.root / FOLDER / path, 0)
    merged, parts = Map(where), path.split("/")
    for depth in range(len(parts) + 1):
        merged.pop("dag_id", None)
        if upper := metadata.get("/".join(parts[:depth])):
            merged = Metadata.overlay(merged, upper)
    dag_id = path.replace("/", "_")
    defaults = merged["default_args"] if isinstance(merged.get("default_args"), Map) else Map(where)
    dag = stand_in = task_files.stand_in(dag_id, path, where)
    with collect(problems):
        if "dag_id" not in merged and ids.legal(dag_id) != dag_id:
            raise BadInput(
                f'"{dag_id}" is not an Airflow DAG id', where, "Rename the folder, or set dag_id in its METADATA.yml."
            )
        read = Metadata.read(merged.without("default_args"))
        arguments = read.given("failure_handlers", "sensors")
        default_args = task_files.default_arguments(defaults, read.timezone)
        handlers = settings.airflow.failure_handlers if read.failure_handlers is None else read.failure_handlers
        dag_id = arguments.pop("dag_id", dag_id)
        schedule = schedules.take(arguments, default_args, merged.at.get("catchup", where))
        sensors = read.sensors.given() if read.sensors else {}
        dag = Dag(
            id=dag_id,
            where=where,
            schedule=schedule,
            arguments=arguments,
            default_args=default_args,
            failure_handlers=engine_dag.handlers(handlers),
            path=path,
            sensors=sensors,
        )
    return Folder(path, dag, task_files.shared_names(settings), defaults=defaults, is_broken=dag is stand_in)
