"""Dataform's compiled graph. Its JSON leaves out empty lists, so the fields here have defaults."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from dagship import files
from dagship.errors import BadInput, Problem, Where


class Table(Struct, frozen=True):
    name: str = ""
    schema: str = ""
    database: str = ""

    def __str__(self) -> str:
        return ".".join(filter(None, (self.database, self.schema, self.name)))

    @property
    def parts(self) -> tuple[str, str, str]:
        return self.database, self.schema, self.name


class Branch(NamedTuple):
    """What the CLI sends as one script, less the CREATE, INSERT or MERGE that it puts around the query."""

    pre_ops: list[str]
    query: str
    post_ops: list[str]


class Action(Struct, rename="camel"):
    target: Table = Table()
    canonical_target: Table = Table()
    file_name: str = ""
    type: str = ""
    disabled: bool = False
    tags: list[str] = []
    dependency_targets: list[Table] = []
    query: str = ""
    queries: list[str] = []
    incremental_query: str = ""
    unique_key: list[str] = []
    pre_ops: list[str] = []
    post_ops: list[str] = []
    incremental_pre_ops: list[str] = []
    incremental_post_ops: list[str] = []
    has_output: bool = False
    materialized: bool = False
    # This is an old way to filter the incremental query.
    where: str = ""
    # This JavaScript makes the action's SQL while it runs.
    jit_code: str = ""
    bigquery: dict[str, Any] = {}

    @property
    def runs(self) -> bool:
        """The CLI runs neither notebooks nor data preparations."""
        return not self.disabled and self.type not in ("declaration", "notebook", "preparation", "inline")

    @property
    def makes_table(self) -> bool:
        """Whether other actions can read something under its name."""
        if self.type == "operations":
            return self.has_output
        return self.type not in ("declaration", "assertion")

    @property
    def full_branch(self) -> Branch:
        return Branch(self.pre_ops, self.query, self.post_ops)

    @property
    def incremental_branch(self) -> Branch | None:
        if self.type != "incremental":
            return None
        query = self.incremental_query or self.query
        if self.where:
            query = f"select * from ({query}) as subquery where {self.where}"
        return Branch(self.incremental_pre_ops, query, self.incremental_post_ops)


class UnitTest(Struct, rename="camel"):
    name: str
    test_query: str = ""
    expected_output_query: str = ""
    file_name: str = ""


class _Error(Struct, rename="camel"):
    message: str = ""
    file_name: str = ""
    stack: str = ""


class _Errors(Struct, rename="camel"):
    compilation_errors: list[_Error] = []


class _File(Struct, rename="camel"):
    tables: list[Action] = []
    operations: list[Action] = []
    assertions: list[Action] = []
    declarations: list[Action] = []
    notebooks: list[Action] = []
    data_preparations: list[Action] = []
    tests: list[UnitTest] = []
    graph_errors: _Errors = msgspec.field(default_factory=_Errors)


@dataclass(frozen=True)
class Compiled:
    root: Path
    # The key is the action's full name, as `--actions` takes it.
    actions: dict[str, Action]
    tests: list[UnitTest]

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        parents = {}
        for key, action in self.actions.items():
            names = dict.fromkeys(map(str, action.dependency_targets))
            parents[key] = [name for name in names if name in self.actions]
        return parents

    def where(self, item: Action | UnitTest) -> Where:
        return Where(self.root / item.file_name)

    def twins_in(self, other: "Compiled") -> dict[str, Action]:
        """By its name here, each action as it is in a compilation of the same project with other settings."""
        by_origin = {(action.file_name, action.canonical_target): action for action in other.actions.values()}
        twins = {}
        for key, action in self.actions.items():
            if twin := by_origin.get((action.file_name, action.canonical_target)):
                twins[key] = twin
        return twins


def load(data: bytes, root: Path) -> Compiled:
    file = msgspec.json.decode(data, type=_File)
    errors = file.graph_errors.compilation_errors
    # What the core reports for its own index.js, it reports again at the action's file.
    in_project_files = [error for error in errors if (root / error.file_name).is_file()]
    BadInput.raise_all(_problem(error, root) for error in in_project_files or errors)
    compiled = Compiled(root, _actions_by_name(file), file.tests)
    problems: list[Problem] = []
    for action in compiled.actions.values():
        problems += _unnamed(action, root)
    BadInput.raise_all(problems)
    return compiled


def _actions_by_name(file: _File) -> dict[str, Action]:
    by_name = {str(action.target): action for action in file.tables}
    # A table states its type. Every other action gets that of the list in which it stands.
    kinds = {
        "operations": file.operations,
        "assertion": file.assertions,
        "declaration": file.declarations,
        "notebook": file.notebooks,
        "preparation": file.data_preparations,
    }
    for kind, actions in kinds.items():
        for action in actions:
            action.type = kind
            by_name[str(action.target)] = action
    return dict(sorted(by_name.items()))


def _unnamed(action: Action, root: Path) -> Iterator[Problem]:
    """Dataform compiles a name that is blank, or that JavaScript made of a missing value."""
    if not action.runs or (action.type == "operations" and not action.has_output):
        return
    tables = [action.target]
    # The canonical target is the same place before suffixes and prefixes make any name look usable.
    if action.canonical_target != Table():
        tables.append(action.canonical_target)
    for table in tables:
        for key, value in (("database", table.database), ("schema", table.schema), ("name", table.name)):
            # With no database at all, BigQuery takes the project of the credentials.
            if key == "database" and not value:
                continue
            if value.strip() in ("", "undefined", "null"):
                shown = f'"{value}"' if value.strip() else "empty"
                yield Problem(
                    f"the {key} of an action is {shown}",
                    files.line_with(root / action.file_name, [f"{key}:"]),
                    "Check the vars that it is made from, and the defaults in the project's settings and dataform.yml.",
                )


def _problem(error: _Error, root: Path) -> Problem:
    """The error is placed at the line that holds the name in its message, if there is one."""
    clues = []
    if named := re.search(r'"name":"([^"]+)"|resolve "([^"]+)"|^(\w+) is not defined', error.message):
        clues = [name for name in named.groups() if name]
    return Problem(f"dataform: {error.message}", files.line_with(root / error.file_name, clues))
