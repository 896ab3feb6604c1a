"""`*.validation.py`: the project's own functions, called for every task and DAG in their folder and below."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dagship.config.tree import free
from dagship.errors import BadInput, Problem, Where
from dagship.graph.drafts import Folder, Index, Scoped

_SIGNATURE = "(nodes_bag, node_id, node_type, node_data)"
_MODULE_NAME = "dagship_rule"
Rule = Callable[[dict[str, Any], str, str, dict[str, Any]], object]


class _Subject(NamedTuple):
    """A DAG or a task, as a rule is given it."""

    folder: Folder
    path: str
    kind: str
    where: Where
    data: dict[str, Any]


def load(file: Path) -> list[Rule]:
    """Run the file, and return the functions named validate* that it defines. Those that it imports are no rules."""
    names: dict[str, Any] = {"__name__": _MODULE_NAME, "__file__": str(file)}
    try:
        exec(compile(file.read_bytes(), file, "exec"), names)
    except (Exception, SystemExit) as error:
        raise BadInput(f"the rule cannot be loaded: {type(error).__name__}: {error}", _raised_at(error, file)) from None
    rules = []
    for name, value in names.items():
        if name.startswith("validate") and getattr(value, "__module__", "") == _MODULE_NAME:
            rules.append(value)
    if not rules:
        raise BadInput("this file has no rule", Where(file), f"Define a function validate_...{_SIGNATURE}.")
    for rule in rules:
        code = getattr(rule, "__code__", None)
        # A function that takes only `*args` has a count of 0.
        if code and code.co_argcount not in (0, 4):
            raise BadInput(f"{rule.__name__} must take {_SIGNATURE}", Where(file, code.co_firstlineno))
    return rules


def violations(index: Index, rules: Sequence[tuple[Scoped, list[Rule]]]) -> Iterator[Problem]:
    """A rule reports a violation by raising."""
    if not rules:
        return
    subjects = list(_subjects(index))
    bag = {subject.path: subject.data for subject in subjects}
    for scoped, functions in rules:
        for folder, path, kind, where, data in subjects:
            if not scoped.reaches(folder):
                continue
            for rule in functions:
                try:
                    rule(bag, path, kind, data)
                except (Exception, SystemExit) as error:
                    origin = f"{scoped.file.name}:{_raised_at(error, scoped.file).line}"
                    yield Problem(f"{type(error).__name__}: {error}", where, f"From the rule at {origin}, for {path}.")


def _subjects(index: Index) -> Iterator[_Subject]:
    """Rules get copies of the values, so that none can change what is deployed."""
    for folder in index.folders:
        if folder.is_broken:
            continue
        dag = folder.dag
        data = {
            "dag_id": dag.id,
            "schedule": dag.schedule.cadence,
            **free(dict(dag.arguments)),
            "default_args": free(dict(dag.default_args)),
        }
        yield _Subject(folder=folder, path=folder.path, kind="dag", where=dag.where, data=data)
    for node in index.nodes():
        if not node.subject and not node.is_broken:
            yield _Subject(folder=node.folder, path=node.path, kind="task", where=node.where, data=free(node.data))


def _raised_at(error: BaseException, file: Path) -> Where:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    # A syntax error has no frame in the file, but carries its line itself.
    line = lines[-1] if lines else getattr(error, "lineno", None)
    return Where(file, line or 1)
