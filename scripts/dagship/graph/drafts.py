"""Tasks and DAGs before references are filled in and dependencies are linked."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from posixpath import normpath
from typing import Any

from dagship.config.tree import Map
from dagship.errors import BadInput, Where, nearest
from dagship.graph.model import Dag, Task

# Comparing a name with every other is only worth it while there are few mistakes to explain.
_MOST_SUGGESTIONS = 20


@dataclass(eq=False, slots=True)
class Folder:
    """One DAG."""

    path: str
    dag: Dag
    # What `${ name... }` can name besides tasks.
    names: Mapping[str, Any] = field(default_factory=dict)
    # For a task without an operator: its operator and arguments, from its values.
    implicit: Callable[[Map], Map] | None = None
    defaults: Map | None = None
    nodes: list["Draft"] = field(default_factory=list)
    # Its settings have a mistake, so `dag` only stands in.
    is_broken: bool = False


@dataclass(eq=False, slots=True)
class Draft:
    id: str
    folder: Folder
    where: Where
    # The file's values over the folder's defaults, and which keys the task itself passes on.
    data: Map
    own: set[str] = field(default_factory=set)
    # For an engine's task, which is complete already.
    task: Task | None = None
    # For a decorator's task: the task that it decorates.
    subject: "Draft | None" = None
    needs: list["Draft | Folder"] = field(default_factory=list)
    is_broken: bool = False

    @property
    def path(self) -> str:
        return f"{self.folder.path}/{self.id}"


@dataclass(frozen=True)
class Scoped:
    """A decorator or rule, and the folder below which it applies. The top folder, "", reaches every DAG."""

    scope: str
    name: str
    file: Path

    def reaches(self, folder: Folder) -> bool:
        return not self.scope or f"{folder.path}/".startswith(f"{self.scope}/")


class Index:
    def __init__(self, folders: list[Folder]) -> None:
        self.folders = folders
        self._by_path: dict[str, Draft] = {node.path: node for node in self.nodes()}
        self._dags = {folder.dag.id: folder for folder in folders} | {folder.path: folder for folder in folders}
        self._aliases: dict[str, list[Draft]] = {}
        self._suggestions = 0

    def nodes(self) -> Iterator[Draft]:
        return (node for folder in self.folders for node in folder.nodes)

    def alias(self, name: str, node: Draft) -> None:
        if node not in (found := self._aliases.setdefault(name, [])):
            found.append(node)

    def find(self, name: str, start: Folder, where: Where) -> Draft | Folder:
        """A task of the same folder, then a path from the top, then a path from the folder. `x/` is always a DAG."""
        text = name.strip().removesuffix(".yml").removesuffix(".yaml")
        beside = normpath(f"{start.path}/{text}")
        for path in (normpath(text), beside) if "/" in text else (beside, text):
            node = None if text.endswith("/") else self._by_path.get(path)
            dag = self._dags.get(path)
            if node and dag and "/" in text:
                raise BadInput(f'"{name}" is both a task and a DAG', where, "End it with / for the DAG, or rename one.")
            if found := node or dag:
                return found
        dag_id, _, task_id = text.partition("/")
        if dag_id in self._dags and (node := self._by_path.get(f"{self._dags[dag_id].path}/{task_id}")):
            return node
        if len(aliased := self._aliases.get(text, [])) == 1:
            return aliased[0]
        if aliased:
            raise BadInput(
                f'"{name}" could be {" or ".join(node.path for node in aliased)}', where, "Write one of these."
            )
        self._suggestions += 1
        known = [*(node.id for node in start.nodes), *self._by_path, *self._dags, *self._aliases]
        raise BadInput(
            f'there is no task or DAG "{name}"',
            where,
            nearest(text, known) if self._suggestions <= _MOST_SUGGESTIONS else "",
        )
