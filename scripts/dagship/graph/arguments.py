"""A task file's values as an operator and its arguments."""

import keyword
import re
from datetime import datetime
from typing import Any

from dagship.config import times
from dagship.config.tree import Bare, Map, free
from dagship.config.yaml_dags import TaskFile
from dagship.errors import BadInput, Where
from dagship.graph.drafts import Draft
from dagship.graph.model import Imported

# dagship reads these keys itself, so they are no arguments of the operator.
_OURS = {"operator", "dependencies", "task_id"}
_TYPED = TaskFile.model_fields.keys() - _OURS - {"bash_command"}
_CALLABLE = re.compile(r".*_(callable|callback|fn)|response_(check|filter)")


def of(node: Draft) -> tuple[str, dict[str, Any]]:
    """The import path of the task's operator, and its arguments."""
    data = node.data
    own = node.own
    if "operator" not in data and node.folder.sql_as_operator and "sql" in data:
        data = node.folder.sql_as_operator(data)
        added_keys = data.keys() - node.data.keys()
        own = own | added_keys
    if not data.get("operator"):
        raise BadInput(
            '"operator" is missing', node.where, "Name its class, such as airflow.operators.bash.BashOperator."
        )
    if data.get("task_id", node.id) != node.id and not node.subject:
        raise BadInput("a task's id is its file's name", data.at["task_id"], "Rename the file, and remove task_id.")
    given = data.only(key for key in data if key in own and key not in _OURS and not key.startswith("x-"))
    return _import_path(data["operator"], data.at["operator"]), typed(given, node.folder.dag.schedule.zone)


def typed(given: Map, zone: str) -> dict[str, Any]:
    """Give each value its type: by `TaskFile` for the keys that it knows, and by the key's name for the others."""
    arguments = {key: _untyped(key, value, given.at[key]) for key, value in given.items()}
    if keys := _TYPED & given.keys():
        arguments |= TaskFile.read(given.only(keys)).given()
    for key, value in arguments.items():
        if isinstance(value, datetime):
            arguments[key] = times.in_zone(value, zone)
    return arguments


def _untyped(key: str, value: Any, where: Where) -> Any:
    if not isinstance(value, str):
        return free(value)
    if key in ("bash_command", "sql") or key.endswith("conn_id"):
        return str(value)
    if isinstance(value, Bare) and value == "None":
        return None
    if _CALLABLE.fullmatch(key):
        return Imported(_import_path(value, where))
    if key in ("timeout", "poke_interval") and value[-1:].isalpha():
        try:
            return times.duration(value).total_seconds()
        except ValueError as error:
            raise BadInput(str(error), where) from None
    return free(value)


def _import_path(value: Any, where: Where) -> str:
    """The path enters the DAG file as code, so it may hold nothing but names."""
    parts = str(value).split(".")
    if len(parts) < 2 or not all(part.isidentifier() and not keyword.iskeyword(part) for part in parts):
        raise BadInput(f'"{value}" is not an import path', where, "Write package.module.Name.")
    return str(value)
