"""dbt's failures as errors with a file, a line and the right exit code."""

import json
import re
from pathlib import Path

from dagship import secrets
from dagship.engines.dbt.manifest import Manifest
from dagship.engines.report import Result, Status
from dagship.errors import BadInput, DagshipError, ServiceFailed, Where

_NOISE = re.compile(r"\x1b\[[0-9;]*m|^\d\d:\d\d:\d\d  ", re.MULTILINE)
_FILE = re.compile(
    r"\(([^()\n]+\.(?:sql|ya?ml|py|csv|md))\)|(?:reading \w+:|given in|in file|from path) ([^\s'\"]+\.ya?ml)"
)
_SERVICE = re.compile(
    r"Database Error|IO Error|External connection|[Cc]onnection (refused|to server|Error)|Failed to connect"
    r"|Max retries|Error checking out|unable to access|RefreshError|timed out|credentials were not found"
)
_STATUS: dict[str, Status] = {"success": "passed", "pass": "passed", "warn": "warned", "skipped": "skipped"}


def of_process(output: str, root: Path, fallback: Where) -> DagshipError:
    """For a dbt that stopped before it ran any node."""
    text = _NOISE.sub("", output).rpartition("Encountered an error")[2].partition("Traceback (most")[0]
    lines = [line.strip() for line in text.lstrip(":").splitlines() if line.strip()]
    message = "dbt: " + "\n".join(lines[:12] if "Encountered an error" in output else lines[-6:])
    if _SERVICE.search(text):
        return ServiceFailed(message, fix="Check the connection's settings and credentials.")
    if match := _FILE.search(text):
        name = match[1] or match[2]
        found = [root / name] if (root / name).is_file() else sorted(root.glob(f"*/{name}"))
        return BadInput(message, _line_of(found[0], text) if found else fallback)
    if adapter := re.search(r"Could not find adapter type (\w+)", text):
        return BadInput(message, fallback, f"Run `pip install dbt-{adapter[1]}`, or set dbt_version in dbt.yml.")
    return BadInput(message, fallback if re.search("profile", text, re.IGNORECASE) else Where(root / "dbt_project.yml"))


def _line_of(path: Path, message: str, *names: str) -> Where:
    """The line that a message names or quotes. A warehouse counts lines of compiled SQL, so its numbers are no use."""
    if number := re.search(r"(?:^\s+|near )line (\d+)$", message, re.MULTILINE):
        return Where(path, int(number[1]))
    clues = [clue.strip(". ") for clue in re.findall(r"LINE \d+: (.{4,})", message)]
    clues += re.findall(r"""(?:named|name:|[Cc]olumn|near|provided:) ['"]?([\w.]+)""", message)
    lines = path.read_text(errors="replace").splitlines() if path.is_file() else []
    for clue in (*clues, *names):
        for index, line in enumerate(lines):
            if clue in line:
                return Where(path, index + 1)
    return Where(path)


def results(path: Path, manifest: Manifest) -> list[Result]:
    """The outcome of each node, from run_results.json."""
    found = []
    for item in json.loads(path.read_bytes())["results"] if path.exists() else ():
        node = manifest.nodes.get(item["unique_id"])
        if item["status"] == "no-op" or (node and node.resource_type == "operation" and item["status"] == "success"):
            continue
        status = _STATUS.get(item["status"], "failed")
        message = "" if status == "passed" else secrets.mask(_NOISE.sub("", item.get("message") or ""))
        message = re.sub(r"\n\s*compiled [cC]ode at .*", "", message).strip()
        where = manifest.where(node) if node else None
        if node and where and message:
            parents = [f"name: {name.split('.')[-1]}" for name in reversed(node.depends_on.nodes)]
            where = _line_of(where.path, message, f"name: {node.name}", *parents)
        found.append(
            Result(item["unique_id"], status, where, message, item["execution_time"], bool(node and node.is_test))
        )
    return found


def tests_only(path: Path) -> str:
    """run_results.json without models, compiled SQL, arguments and variables, any of which can hold a secret."""
    whole = json.loads(path.read_bytes())
    tests = [item | {"compiled_code": None} for item in whole["results"] if item["unique_id"].startswith("test.")]
    return secrets.mask(
        json.dumps({"metadata": whole["metadata"] | {"env": {}}, "results": tests, "args": {"which": "test"}})
    )
