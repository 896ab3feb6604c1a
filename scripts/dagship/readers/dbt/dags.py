"""The DAGs of a dbt project: one for all of it, or one for each selection."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dagship import log, order, runners
from dagship.config.airflow import SelectedDag
from dagship.config.settings import Settings
from dagship.engines.dbt.manifest import Manifest
from dagship.errors import BadInput, Where, count, nearest, some
from dagship.graph import waits
from dagship.graph.model import Dag
from dagship.readers import engine_dag, ingestion
from dagship.readers.dbt import commands, lineage, upstream_projects
from dagship.readers.dbt.tasks import DbtTasks
from dagship.readers.piece import Piece


@dataclass(frozen=True, kw_only=True)
class Compiled:
    """What dbt has made of a project."""

    manifest: Manifest
    # The file that a DAG names as its source.
    where: Where
    place: commands.Place
    # The `flags` section of dbt_project.yml.
    flags: Mapping[str, Any]
    # The nodes that `dbt ls` gave for each result of `selectors`, under the same key.
    selected: Mapping[int, set[str]]


def selectors(settings: Settings) -> dict[int, tuple[Sequence[str], Where]]:
    """By its position, the arguments of `dbt ls` for each entry of `dags` that selects a part of the project."""
    questions: dict[int, tuple[Sequence[str], Where]] = {}
    for index, entry in enumerate(settings.airflow.dags):
        where = settings.where("airflow", "dags", index)
        if entry.selector and (entry.select or entry.exclude):
            raise BadInput("dbt ignores select and exclude beside a selector", where, "Keep one or the other.")
        arguments = []
        if entry.selector:
            arguments += ["--selector", entry.selector]
        if entry.select:
            arguments += ["--select", *entry.select]
        if entry.exclude:
            arguments += ["--exclude", *entry.exclude]
        if arguments:
            questions[index] = (arguments, where)
    return questions


def read(settings: Settings, compiled: Compiled, image: str | None) -> Piece:
    manifest = compiled.manifest
    runner = runners.choose(settings, image, compiled.place.folder)
    programs = commands.programs(settings, compiled.place, manifest.dbt_version, compiled.flags)
    reader = DbtTasks(settings, manifest, programs)
    syncs = ingestion.read(settings)
    # For each source, the tasks outside dbt that must end before it is read.
    loaded_by = reader.sources_loaded_by(syncs.last_task)
    source_waits: upstream_projects.Waits = {}
    if settings.airflow.enable_project_dependencies:
        source_waits = upstream_projects.find(manifest)
    for source, (run, task_id) in source_waits.items():
        loaded_by.setdefault(source, []).append(waits.sensor_id(run, task_id))
    loads = order.invert(loaded_by)
    _check_save_points(settings, manifest)

    # A DuckDB file takes one writer at a time.
    defaults = {"max_active_tasks": 1} if manifest.metadata.adapter_type == "duckdb" else {}
    dags = []
    for entry, chosen in _nodes_of_each_dag(settings, reader, compiled.selected):
        dag = engine_dag.assemble(
            settings,
            entry,
            name=manifest.project,
            where=compiled.where,
            tasks=syncs.before(reader.build(chosen, loaded_by), placed=set(loads)),
            runner=runner,
            defaults=defaults,
            engine="dbt",
        )
        if source_waits:
            dag = upstream_projects.with_sensors(dag, manifest, source_waits)
        dags.append(dag)
    _warn_of_hooks(settings, manifest)
    _warn_of_nodes_in_no_dag(settings, manifest, dags)
    return Piece(dags, partial(lineage.items, manifest), loads)


def _nodes_of_each_dag(
    settings: Settings, reader: DbtTasks, selected: Mapping[int, set[str]]
) -> list[tuple[SelectedDag | None, Collection[str]]]:
    """Pair each entry of `dags` with its nodes. Without entries there is one DAG, which has every node."""
    entries = settings.airflow.dags
    all_nodes = reader.manifest.nodes
    if not entries:
        return [(None, all_nodes)]
    selections = []
    for index, entry in enumerate(entries):
        selection = set(selected.get(index, all_nodes))
        if not selection:
            where = settings.where("airflow", "dags", index)
            raise BadInput(f'the DAG "{entry.dag_id}" selects nothing', where, "Try the selection with `dbt ls`.")
        selections.append(selection)
    _share_out_tests(reader, selections)
    return list(zip(entries, selections, strict=True))


def _share_out_tests(reader: DbtTasks, selections: Sequence[set[str]]) -> None:
    """A test that several DAGs select stays in those that build all its parents.

    If no DAG does, it runs once, in the DAG that builds the last of them.
    """
    nodes = reader.manifest.nodes
    rank = {key: index for index, key in enumerate(order.parents_first(reader.parents))}
    for key, node in nodes.items():
        if not node.is_test:
            continue
        holders = [selection for selection in selections if key in selection]
        if len(holders) < 2:
            continue
        parents = [parent for parent in reader.parents[key] if nodes[parent].is_built]
        parents.sort(key=rank.__getitem__, reverse=True)
        keepers = [selection for selection in holders if parents and selection.issuperset(parents)]
        if not keepers:
            # The last parent comes first, and lists compare item by item, so the DAG that has that parent wins.
            keepers = [max(holders, key=lambda selection: [parent in selection for parent in parents])]
        for selection in holders:
            if not any(selection is keeper for keeper in keepers):
                selection.remove(key)


def _check_save_points(settings: Settings, manifest: Manifest) -> None:
    if not settings.airflow.save_points:
        return
    schemas: set[str] = set()
    for node in manifest.nodes.values():
        if node.is_built:
            schemas.update(name for name in (node.schema, node.config.schema) if name)
    for index, name in enumerate(settings.airflow.save_points):
        if name not in schemas:
            where = settings.where("airflow", "save_points", index)
            raise BadInput(f'nothing is built in the schema "{name}"', where, nearest(name, schemas))


def _warn_of_hooks(settings: Settings, manifest: Manifest) -> None:
    hooks = [node for node in manifest.nodes.values() if node.resource_type == "operation"]
    if hooks and settings.airflow.task_per != "project":
        log.warn(
            "on-run-start and on-run-end hooks run in every task",
            manifest.where(hooks[0]),
            "To run them once, set `task_per: project` in airflow.yml.",
        )


def _warn_of_nodes_in_no_dag(settings: Settings, manifest: Manifest, dags: list[Dag]) -> None:
    if not settings.airflow.dags:
        return
    left_out = {key for key, node in manifest.nodes.items() if node.is_built or node.is_test}
    for dag in dags:
        for task in dag.tasks:
            left_out.difference_update(task.nodes)
    if left_out:
        log.warn(f"no DAG runs {count(len(left_out), 'node')}: {some(left_out)}", settings.where("airflow", "dags"))
