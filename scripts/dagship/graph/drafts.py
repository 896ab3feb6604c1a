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
    """A DAG whose tasks are still drafts."""

    path: str
    dag: Dag
    # What `${ name... }` can name besides tasks.
    names: Mapping[str, Any] = field(default_factory=dict)
    # In a job, this turns the values of a task that has `sql` and no operator into an operator and its arguments.
    sql_as_operator: Callable[[Map], Map] | None = None
    defaults: Map | None = None
    nodes: list["Draft"] = field(default_factory=list)
    # Its settings have a mistake, so `dag` only stands in.
    is_broken: bool = False


@dataclass(eq=False, slots=True)
class Draft:
    """A task whose values may still hold references."""

    id: str
    folder: Folder
    where: Where
    # The file's values, laid over the folder's defaults.
    data: Map
    # The keys of `data` that go to the task's operator. The others reach it through the DAG's `default_args`.
    own: set[str] = field(default_factory=set)
    # Only a task of an engine's DAG has this, since it is complete already.
    task: Task | None = None
    # Only a decorator's task has this. It is the task that is decorated.
    subject: "Draft | None" = None
    needs: list["Draft | Folder"] = field(default_factory=list)
    # A mistake keeps this task from being finished. It stays, so that what depends on it is no second error.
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
    """Finds a task or a DAG by any name that a dependency or a reference may use."""

    def __init__(self, folders: list[Folder]) -> None:
        self.folders = folders
        self._by_path: dict[str, Draft] = {node.path: node for node in self.nodes()}
        self._dags = {folder.dag.id: folder for folder in folders} | {folder.path: folder for folder in folders}
        self._aliases: dict[str, list[Draft]] = {}
        self._suggestions = 0

    def nodes(self) -> Iterator[Draft]:
        return (node for folder in self.folders for node in folder.nodes)

    def alias(self, name: str, node: Draft) -> None:
        aliased = self._aliases.setdefault(name, [])
        if node not in aliased:
            aliased.append(node)

    def find(self, name: str, start: Folder, where: Where) -> Draft | Folder:
        """Look for a path, then for `<dag id>/<task id>`, then for an alias. `x/` is always a DAG.

        A plain name is looked for in the folder `start` first. A name with a slash is looked for from the top first.
        """
        text = name.strip().removesuffix(".yml").removesuffix(".yaml")
        beside = normpath(f"{start.path}/{text}")
        paths = (normpath(text), beside) if "/" in text else (beside, text)
        for path in paths:
            node = None if text.endswith("/") else self._by_path.get(path)
            dag = self._dags.get(path)
            if node and dag and "/" in text:
                raise BadInput(f'"{name}" is both a task and a DAG', where, "End it with / for the DAG, or rename one.")
            if node:
                return node
            if dag:
                return dag

        dag_id, _, task_id = text.partition("/")
        if dag_id in self._dags and (node := self._by_path.get(f"{self._dags[dag_id].path}/{task_id}")):
            return node

        aliased = self._aliases.get(text, [])
        if len(aliased) == 1:
            return aliased[0]
        if aliased:
            choices = " or ".join(node.path for node in aliased)
            raise BadInput(f'"{name}" could be {choices}', where, "Write one of these.")
        raise BadInput(f'there is no task or DAG "{name}"', where, self._did_you_mean(text, start))

    def _did_you_mean(self, text: str, start: Folder) -> str:
        self._suggestions += 1
        if self._suggestions > _MOST_SUGGESTIONS:
            return ""
        neighbours = [node.id for node in start.nodes]
        return nearest(text, [*neighbours, *self._by_path, *self._dags, *self._aliases])
