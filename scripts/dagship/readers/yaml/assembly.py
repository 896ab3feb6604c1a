"""The model tree, jobs and the engine's DAGs, joined."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from dagship.config import job_layers, yaml_file
from dagship.config.settings import Settings
from dagship.config.tree import Map
from dagship.errors import BadInput, CheckFailed, Problem, collect
from dagship.graph import decorators, linking, references, rules
from dagship.graph.drafts import Draft, Folder, Index
from dagship.graph.lineage import Item
from dagship.graph.model import Dag
from dagship.readers.yaml import jobs, task_files, tree


class YamlDags:
    """A project's YAML DAGs. They can be read before the engine has run, since only `join` needs its DAGs."""

    def __init__(self, settings: Settings, committed: Callable[[], datetime]) -> None:
        self.settings = settings
        self.problems: list[Problem] = []
        self.tree = tree.read(settings, self.problems)
        self.folders = list(self.tree.folders)
        if (settings.root / job_layers.FOLDER).is_dir():
            self.folders += jobs.read(settings, committed(), self.problems)

    def __bool__(self) -> bool:
        return bool(self.folders or self.tree.decorators or self.tree.rules or self.problems)

    def join(self, engine_dags: Sequence[Dag], items: Sequence[Item]) -> list[Dag]:
        """Link the YAML DAGs and the engine's, and return them all. `items` describes the engine's nodes."""
        problems = self.problems
        described = {item.id: item for item in items}
        engine_folders = [self._engine_folder(dag, described) for dag in engine_dags]
        index = Index(engine_folders + self.folders)
        for folder in engine_folders:
            _add_aliases(index, folder, described)
        for scoped in self.tree.decorators:
            with collect(problems):
                decorators.add(index, scoped, yaml_file.load(scoped.file))
        connection_keys = self.settings.airbyte.connections if self.settings.airbyte else ()
        references.fill(index, connection_keys, problems)
        linking.find_dependencies(index, problems)
        decorators.order(index)
        problems += linking.loops(index)
        now = datetime.now(UTC)
        dags = [linking.finish(folder, now, problems) for folder in index.folders]
        violations = self._apply_rules(index)
        if problems:
            BadInput.raise_all(problems + violations)
        CheckFailed.raise_all(violations)
        return dags

    def _apply_rules(self, index: Index) -> list[Problem]:
        """Return the violations. A rule that cannot be loaded is bad input instead, and goes to `problems`."""
        loaded = []
        for scoped in self.tree.rules:
            with collect(self.problems):
                loaded.append((scoped, rules.load(scoped.file)))
        return list(rules.violations(index, loaded))

    def _engine_folder(self, dag: Dag, described: Mapping[str, Item]) -> Folder:
        """Make drafts of an engine's finished tasks, so that references, decorators and rules can see them."""
        folder = Folder(dag.path, dag, task_files.shared_names(self.settings))
        for task in dag.tasks:
            where = task.where or dag.where
            values: dict[str, Any] = {"operator": task.operator, **task.arguments, "dependencies": list(task.upstream)}
            if task.runs_engine:
                if first_node := described.get(task.nodes[0]):
                    values.update(first_node.config)
                values |= {"operator": dag.engine, "nodes": list(task.nodes)}
            folder.nodes.append(Draft(id=task.id, folder=folder, where=where, data=Map.of(values, where), task=task))
        by_id = {node.id: node for node in folder.nodes}
        for node, task in zip(folder.nodes, dag.tasks, strict=True):
            node.needs += (by_id[name] for name in task.upstream if name in by_id)
        return folder


def _add_aliases(index: Index, folder: Folder, described: Mapping[str, Item]) -> None:
    """A node's name leads to the task that ends its build: its tests, where they have a task of their own."""
    by_id = {node.id: node for node in folder.nodes}
    for node in folder.nodes:
        if node.task is None:
            continue
        last = by_id.get(node.task.tests_id, node)
        for key in node.task.nodes:
            if item := described.get(key):
                for name in (key, f"{folder.dag.engine}/{key}", f"{folder.dag.engine}/{item.name}"):
                    index.alias(name, last)
