"""A manifest, or a selection from it, as tasks."""

from collections.abc import Container, Mapping
from functools import cached_property
from typing import Any

from dagship import log
from dagship.config import pod_arguments
from dagship.config.dbt import NodeMeta
from dagship.config.settings import Settings
from dagship.config.tree import Map
from dagship.engines.dbt.manifest import Manifest
from dagship.engines.dbt.selection import Selectors
from dagship.errors import BadInput, Problem, collect, nearest
from dagship.graph.model import EMPTY, ENGINE, NOTHING, Task
from dagship.readers.dbt import edges
from dagship.readers.dbt.units import Unit, Units

# etcd holds a pod in 1.5 MB, and the pod carries the command.
_LONGEST_COMMAND = 500_000


class DbtTasks:
    def __init__(self, settings: Settings, manifest: Manifest, programs: Mapping[str, tuple[str, ...]]) -> None:
        self.settings = settings
        self.manifest = manifest
        self.programs = programs
        self.selectors = Selectors(manifest)
        self.parents = edges.node_parents(manifest)

    @cached_property
    def _meta(self) -> dict[str, NodeMeta]:
        """The `meta.dagship` of each node that has settings for its task there."""
        by_node = {}
        problems: list[Problem] = []
        for key, node in self.manifest.nodes.items():
            # `all_meta` builds a dictionary on each call, so the nodes without any meta are skipped first.
            if node.is_test or not (node.meta or node.config.meta or node.source_meta):
                continue
            given = node.all_meta.get("dagship")
            if not given:
                continue
            where = self.manifest.where(node)
            with collect(problems):
                if not isinstance(given, dict):
                    raise BadInput("meta.dagship must be `key: value` pairs", where)
                tree = Map.of(given | {"resources": _with_text_quantities(given.get("resources"))}, where)
                meta = NodeMeta.read(tree)
                # `dry_run` concerns only reviews. All nodes get the same value, so that it never makes them differ.
                if given.keys() != {"dry_run"}:
                    by_node[key] = meta.model_copy(update={"dry_run": True})
        BadInput.raise_all(problems)
        return by_node

    def sources_loaded_by(self, syncs: Mapping[str, str]) -> dict[str, list[str]]:
        """For each source whose `meta` names syncs, the tasks that finish them. `syncs` maps names to tasks."""
        # `_meta` comes first, so that its mistakes are reported in a project without syncs too.
        if not self._meta or not syncs:
            return {}
        loaded_by: dict[str, list[str]] = {}
        read = {parent for above in self.parents.values() for parent in above}
        for key, meta in self._meta.items():
            for name in meta.airbyte:
                if name not in syncs:
                    where = self.manifest.where(self.manifest.nodes[key])
                    raise BadInput(f'no Airbyte task or connection is named "{name}"', where, nearest(name, syncs))
                if key in read:
                    loaded_by.setdefault(key, []).append(syncs[name])
        return loaded_by

    def build(self, chosen: Container[str], loaded_by: Mapping[str, list[str]]) -> list[Task]:
        units = Units(self.manifest, self.settings.airflow, chosen)
        problems = []
        for node, other in units.clashes:
            message = f"{node.unique_id} and {other.unique_id} ({other.original_file_path}) would share one task id"
            problems.append(Problem(message, self.manifest.where(node), "Rename one of them."))
        edges.connect(units, self.parents, loaded_by)
        tasks = []
        for _, unit in sorted(units.by_id.items()):
            try:
                tasks.append(self._task(unit))
            except BadInput as error:
                problems += error.problems
        BadInput.raise_all(problems)
        return tasks

    def _task(self, unit: Unit) -> Task:
        upstream = tuple(sorted(unit.upstream))
        where = self.manifest.where(unit.nodes[0]) if unit.nodes else None
        if unit.kind == "empty":
            return Task(unit.id, EMPTY, upstream, where=where)
        nodes = tuple(node.unique_id for node in unit.nodes)
        if unit.kind == "freshness":
            selection: tuple[str, ...] = ("--select", self.selectors.source(unit.nodes[0]))
        else:
            selection = self.selectors.arguments(nodes)
            # dbt before 1.5 always adds the tests of what is selected, so a task without tests excludes them.
            if self.manifest.dbt_version < (1, 5) and not any(node.is_test for node in unit.nodes):
                if "--exclude" not in selection:
                    selection += ("--exclude",)
                selection += ("resource_type:test",)
        if len(nodes) > 1000 and sum(map(len, selection)) > _LONGEST_COMMAND:
            raise BadInput(f'the command of "{unit.id}" is too long for a pod', where, "Use task_per: model or folder.")
        arguments = pod = NOTHING
        if self._meta and unit.kind != "test":
            arguments, pod = self._own_settings(unit)
        return Task(
            id=unit.id,
            operator=ENGINE,
            upstream=upstream,
            arguments=arguments,
            where=where,
            group=unit.group,
            program=self.programs[unit.kind],
            selection=selection,
            nodes=nodes,
            pod=pod,
        )

    def _own_settings(self, unit: Unit) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """The task's arguments and its pod's, from `meta.dagship`. They apply only if all its nodes agree."""
        subjects = [node for node in unit.nodes if not node.is_test]
        with_meta = [node for node in subjects if node.unique_id in self._meta]
        if not with_meta:
            return NOTHING, NOTHING
        meta = self._meta[with_meta[0].unique_id]
        if any(self._meta.get(node.unique_id) != meta for node in subjects):
            where = self.manifest.where(with_meta[0])
            log.warn(f'meta.dagship has no effect: the nodes of the task "{unit.id}" do not all have the same', where)
            return NOTHING, NOTHING
        pod = pod_arguments.with_resources(self.settings, meta.resources) if meta.resources else NOTHING
        return meta.given("resources", "airbyte", "dry_run"), pod


def _with_text_quantities(value: Any) -> Any:
    """dbt has read `cpu: 2` as a number, but a pod's quantities are text."""
    if isinstance(value, dict):
        return {key: _with_text_quantities(item) for key, item in value.items()}
    return str(value) if isinstance(value, int | float) else value
