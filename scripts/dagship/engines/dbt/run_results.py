"""dbt's run_results.json."""

import json
import re
from pathlib import Path

from dagship import secrets
from dagship.engines.dbt import failures
from dagship.engines.dbt.manifest import Manifest
from dagship.results import Result, Status

_STATUS: dict[str, Status] = {"success": "passed", "pass": "passed", "warn": "warned", "skipped": "skipped"}


def read(path: Path, manifest: Manifest) -> list[Result]:
    """The outcome of each node."""
    found = []
    for item in json.loads(path.read_bytes())["results"] if path.exists() else ():
        node = manifest.nodes.get(item["unique_id"])
        if item["status"] == "no-op" or (node and node.resource_type == "operation" and item["status"] == "success"):
            continue
        status = _STATUS.get(item["status"], "failed")
        message = "" if status == "passed" else secrets.mask(failures.NOISE.sub("", item.get("message") or ""))
        message = re.sub(r"\n\s*compiled [cC]ode at .*", "", message).strip()
        where = manifest.where(node) if node else None
        if node and where and message:
            parents = [f"name: {name.split('.')[-1]}" for name in reversed(node.depends_on.nodes)]
            where = failures.line_of(where.path, message, f"name: {node.name}", *parents)
        found.append(
            Result(item["unique_id"], status, where, message, item["execution_time"], bool(node and node.is_test))
        )
    return found


def tests_only(path: Path) -> str:
    """run_results.json without models, compiled SQL, arguments and variables, any of which can hold a secret."""
    whole = json.loads(path.read_bytes())
    tests = [item | {"compiled_code": None} for item in whole["results"] if item["unique_id"].startswith("test.")]
    kept = {"metadata": whole["metadata"] | {"env": {}}, "results": tests, "args": {"which": "test"}}
    return json.dumps(secrets.mask_values(kept))
