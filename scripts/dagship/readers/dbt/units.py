"""Which dbt nodes share a task. Every node that dbt would run belongs to exactly one unit."""

from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal

from dagship.config.airflow import Airflow
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.graph import ids

SEEDS = "dbt_seed"
PROJECT = "dbt_build"
# The unit that builds the whole project has the second of these ids in a task group.
_PROJECT_IDS = {PROJECT, f"{PROJECT}.run"}

Kind = Literal["build", "test", "freshness", "empty"]


@dataclass(slots=True)
class Unit:
    """The nodes that become one task."""

    id: str
    kind: Kind
    nodes: list[Node] = field(default_factory=list)
    group: str | None = None
    upstream: set[str] = field(default_factory=set)


class Units:
    def __init__(self, manifest: Manifest, options: Airflow, chosen: Container[str]) -> None:
        self.manifest = manifest
        self.options = options
        self.by_id: dict[str, Unit] = {}
        # The unit that each node belongs to, and for a source the unit that checks its freshness.
        self.of: dict[str, Unit] = {}
        # The pairs of nodes that do not belong together, but whose tasks would have the same id.
        self.clashes: list[tuple[Node, Node]] = []
        # What each unit is for, such as a node or a folder. Two subjects with one id are a clash.
        self._subject: dict[str, str] = {}
        self._separate_tests = options.use_task_group if options.separate_tests is None else options.separate_tests
        nodes = [node for key, node in manifest.nodes.items() if key in chosen]
        for node in nodes:
            if node.is_built and not (node.resource_type == "seed" and options.seed_task is False):
                self._add_built(node)
            elif node.is_ephemeral and options.show_ephemeral_models and options.task_per == "model":
                self._add(node, f"{self.name(node)}__ephemeral", "empty", node.unique_id)
        for node in nodes:
            if node.is_test:
                self._add_test(node)
        if options.source_freshness:
            read = {parent for node in nodes for parent in node.depends_on.nodes}
            for key, node in manifest.nodes.items():
                if node.resource_type == "source" and (key in read or key in chosen) and _has_freshness(node):
                    self._add(node, f"{self.name(node)}.freshness", "freshness", key)

    def name(self, node: Node) -> str:
        """A task's name comes from the node's unique id alone, so that no other node can change it."""
        kind, package, rest = node.unique_id.split(".", 2)
        prefix = f"{kind}." if kind in ("source", "test", "unit_test", "function") else ""
        if package != self.manifest.project:
            prefix += f"{package}."
        return ids.legal(prefix + rest)

    def _add_built(self, node: Node) -> None:
        if node.resource_type == "seed" and self.options.seed_task:
            self._add(node, SEEDS, "build", "seeds")
            return
        if self.options.task_per == "project":
            name = subject = PROJECT
        elif self.options.task_per == "folder":
            package = () if node.package_name == self.manifest.project else (node.package_name,)
            parts = (*package, *PurePosixPath(node.original_file_path).parent.parts)
            subject = "/".join(parts)
            name = _folder_task_name(subject)
        else:
            name = self.name(node)
            subject = node.unique_id
        if self.options.use_task_group:
            group = ids.legal(name.replace(".", "-"))
            self._add(node, f"{group}.run", "build", subject, group)
        else:
            self._add(node, name, "build", subject)

    def _add_test(self, test: Node) -> None:
        nodes = self.manifest.nodes
        parents = [nodes[key] for key in dict.fromkeys(test.depends_on.nodes) if key in nodes]
        is_unit_test = test.resource_type == "unit_test"
        if is_unit_test:
            # The first parent of a unit test is the model that it tests.
            parents = parents[:1]
        home = self._unit_that_builds_all(parents)
        if is_unit_test and home:
            # dbt runs a unit test before it builds the model, so it cannot go in a test task that follows.
            self._join(test, home)
        elif self.options.task_per == "project" and (project_ids := _PROJECT_IDS & self.by_id.keys()):
            self._add_test_to(test, self.by_id[min(project_ids)])
        elif home:
            self._add_test_to(test, home)
        elif len(parents) == 1 and not is_unit_test:
            self._add(test, f"{self.name(parents[0])}.test", "test", parents[0].unique_id)
        else:
            self._add(test, self.name(test), "test", test.unique_id)

    def _unit_that_builds_all(self, nodes: list[Node]) -> Unit | None:
        unit = self.of.get(nodes[0].unique_id) if nodes else None
        if unit is None or unit.kind != "build":
            return None
        for node in nodes[1:]:
            if self.of.get(node.unique_id) is not unit:
                return None
        return unit

    def _add_test_to(self, test: Node, home: Unit) -> None:
        if self._separate_tests:
            self._add(test, f"{home.group or home.id}.test", "test", self._subject[home.id], home.group)
        else:
            self._join(test, home)

    def _add(self, node: Node, name: str, kind: Kind, subject: str, group: str | None = None) -> None:
        unit = self.by_id.get(name)
        if unit is None:
            unit = self.by_id[name] = Unit(name, kind, group=group)
            self._subject[name] = subject
        elif self._subject[name] != subject or unit.kind != kind:
            self.clashes.append((node, unit.nodes[0]))
        self._join(node, unit)

    def _join(self, node: Node, unit: Unit) -> None:
        unit.nodes.append(node)
        self.of[node.unique_id] = unit

    def merge(self, names: set[str]) -> None:
        """Make one task of units that depend on each other in a loop. dbt orders the nodes within it."""
        units = [self.by_id[name] for name in names]
        # A build unit takes in the others, because `dbt build` also runs tests.
        first, *others = sorted(units, key=lambda unit: (unit.kind != "build", unit.id))
        for unit in others:
            del self.by_id[unit.id]
            for node in unit.nodes:
                self._join(node, first)


def _folder_task_name(path: str) -> str:
    if "." in path:
        # The slashes stay, so `legal` adds a hash that keeps a.b/c apart from a/b/c.
        return ids.legal(path)
    return ids.legal(path.replace("/", ".") or "root")


def _has_freshness(source: Node) -> bool:
    rules = source.freshness or source.config.freshness or {}
    return any((rules.get(key) or {}).get("count") is not None for key in ("warn_after", "error_after"))
