"""dbt's run_results.json."""

import json
import re
from pathlib import Path
from typing import Any

from dagship import secrets
from dagship.engines.dbt import failures
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.errors import Where
from dagship.results import Result, Status

_STATUS: dict[str, Status] = {"success": "passed", "pass": "passed", "warn": "warned", "skipped": "skipped"}


def read(path: Path, manifest: Manifest) -> list[Result]:
    """Return the outcome of each node. A hook of the project is left out if it succeeded."""
    if not path.exists():
        return []
    results = []
    for item in json.loads(path.read_bytes())["results"]:
        node = manifest.nodes.get(item["unique_id"])
        is_hook = node is not None and node.resource_type == "operation"
        if item["status"] == "no-op" or (is_hook and item["status"] == "success"):
            continue
        status = _STATUS.get(item["status"], "failed")
        message = "" if status == "passed" else _message(item)
        results.append(
            Result(
                name=item["unique_id"],
                status=status,
                where=_where(node, message, manifest) if node else None,
                message=message,
                seconds=item["execution_time"],
                is_test=node is not None and node.is_test,
            )
        )
    return results


def _message(item: dict[str, Any]) -> str:
    message = secrets.mask(failures.NOISE.sub("", item.get("message") or ""))
    return re.sub(r"\n\s*compiled [cC]ode at .*", "", message).strip()


def _where(node: Node, message: str, manifest: Manifest) -> Where:
    """Find the line that the message points to, or else the YAML entry of the node or of one of its parents."""
    where = manifest.where(node)
    if not message:
        return where
    parents = [f"name: {name.split('.')[-1]}" for name in reversed(node.depends_on.nodes)]
    return failures.line_of(where.path, message, f"name: {node.name}", *parents)


def tests_only(path: Path) -> str:
    """Return run_results.json without models, compiled SQL, arguments and variables, any of which can hold a secret."""
    whole = json.loads(path.read_bytes())
    tests = [item | {"compiled_code": None} for item in whole["results"] if item["unique_id"].startswith("test.")]
    kept = {"metadata": whole["metadata"] | {"env": {}}, "results": tests, "args": {"which": "test"}}
    return json.dumps(secrets.mask_values(kept))
