"""`*.validation.py`: the project's own functions, called for every task and DAG in their folder and below."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dagship.config.tree import free
from dagship.errors import BadInput, Problem, Where
from dagship.graph.drafts import Index, Scoped

_SIGNATURE = "(nodes_bag, node_id, node_type, node_data)"
Rule = Callable[[dict[str, Any], str, str, dict[str, Any]], object]


def load(file: Path) -> list[Rule]:
    names: dict[str, Any] = {"__name__": "dagship_rule", "__file__": str(file)}
    try:
        exec(compile(file.read_bytes(), file, "exec"), names)
    except (Exception, SystemExit) as error:
        raise BadInput(f"the rule cannot be loaded: {type(error).__name__}: {error}", _raised_at(error, file)) from None
    rules = [
        rule
        for name, rule in names.items()
        if name.startswith("validate") and getattr(rule, "__module__", "") == "dagship_rule"
    ]
    if not rules:
        raise BadInput("this file has no rule", Where(file), f"Define a function validate_...{_SIGNATURE}.")
    for rule in rules:
        if (code := getattr(rule, "__code__", None)) and code.co_argcount not in (0, 4):
            raise BadInput(f"{rule.__name__} must take {_SIGNATURE}", Where(file, code.co_firstlineno))
    return rules


def violations(index: Index, rules: Sequence[tuple[Scoped, list[Rule]]]) -> Iterator[Problem]:
    """Rules get copies, so that none can change what is deployed."""
    if not rules:
        return
    subjects = [
        (
            folder,
            folder.path,
            "dag",
            folder.dag.where,
            {
                "dag_id": folder.dag.id,
                "schedule": folder.dag.schedule.cadence,
                **free(dict(folder.dag.arguments)),
                "default_args": free(dict(folder.dag.default_args)),
            },
        )
        for folder in index.folders
        if not folder.is_broken
    ]
    subjects += [
        (node.folder, node.path, "task", node.where, free(node.data))
        for node in index.nodes()
        if not node.subject and not node.is_broken
    ]
    bag = {path: data for _, path, _, _, data in subjects}
    for scoped, functions in rules:
        for folder, path, kind, where, data in subjects:
            for rule in functions if scoped.reaches(folder) else ():
                try:
                    rule(bag, path, kind, data)
                except (Exception, SystemExit) as error:
                    origin = f"{scoped.file.name}:{_raised_at(error, scoped.file).line}"
                    yield Problem(f"{type(error).__name__}: {error}", where, f"From the rule at {origin}, for {path}.")


def _raised_at(error: BaseException, file: Path) -> Where:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    return Where(file, (lines[-1] if lines else getattr(error, "lineno", None)) or 1)
