"""Changes that break a model's contract, by the rules of dbt's `state:modified`."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from dagship import files, order
from dagship.engines.dbt.manifest import Manifest, decode
from dagship.engines.dbt.project import PROJECT_FILE
from dagship.engines.dbt.project_files import own_file, properties_file
from dagship.errors import Where
from dagship.results import Result

Model = Mapping[str, Any]

_ALL_CONSTRAINTS = ("check", "not_null", "unique", "primary_key", "foreign_key")
# Only the loss of a constraint that the warehouse enforces breaks a contract.
_ENFORCED = {
    "postgres": _ALL_CONSTRAINTS,
    "duckdb": _ALL_CONSTRAINTS,
    "bigquery": ("not_null",),
    "snowflake": ("not_null",),
    "redshift": ("not_null",),
    "databricks": ("not_null", "check"),
}
# dbt assumes that these are enforced if the adapter does not say.
_ENFORCED_BY_DEFAULT = ("not_null", "foreign_key")
# Constraints hold only in these materializations.
_WITH_CONSTRAINTS = ("table", "incremental")


def broken(live_manifest: bytes, path: Path, manifest: Manifest) -> list[Result]:
    """Return a result for each broken contract. It fails if the model has a version, and otherwise warns."""
    if not re.search(rb'"enforced":\s*true', live_manifest):
        return []
    live = json.loads(live_manifest)
    now = decode(path, dict[str, Any])
    enforced = _ENFORCED.get(manifest.metadata.adapter_type or "", _ENFORCED_BY_DEFAULT)
    results = []
    for key, old in sorted(live["nodes"].items()):
        if old["resource_type"] != "model" or not _has_contract(old):
            continue
        new = now["nodes"].get(key)
        # dbt keeps a list of disabled definitions for each id.
        disabled = (now.get("disabled") or {}).get(key) or []
        if new:
            latest = new
            breaks = list(_breaks(old, new, enforced))
        elif any(map(_is_past_deprecation, [old, *disabled])):
            continue
        elif disabled:
            latest = disabled[0]
            breaks = ["the model was disabled"]
        else:
            latest = old
            breaks = ["the model was deleted or renamed"]
        if breaks:
            results.append(
                Result(
                    name=f"contract of {key}",
                    status="warned" if old.get("version") is None else "failed",
                    where=_where(latest, manifest),
                    message=_message(breaks, _exposures(key, live, now), is_removed=not new),
                )
            )
    return results


def _has_contract(model: Model) -> bool:
    return bool((model.get("contract") or {}).get("enforced"))


def _is_past_deprecation(model: Model) -> bool:
    day = model.get("deprecation_date")
    return day is not None and datetime.fromisoformat(day).astimezone() < datetime.now().astimezone()


def _breaks(old: Model, new: Model, enforced: tuple[str, ...]) -> Iterator[str]:
    if not _has_contract(new):
        yield "the contract is no longer enforced"
    had_constraints = old["config"]["materialized"] in _WITH_CONSTRAINTS
    for name, column in old["columns"].items():
        successor = new["columns"].get(name)
        if successor is None:
            yield f"the column {name} was removed"
            continue
        if _base_type(column) != _base_type(successor):
            yield f"the column {name} changed from {column.get('data_type')} to {successor.get('data_type')}"
        if had_constraints:
            yield from (f"the column {name} lost its {lost}" for lost in _lost_constraints(column, successor, enforced))
    if had_constraints:
        yield from (f"the model lost its {lost}" for lost in _lost_constraints(old, new, enforced))
        materialized = new["config"]["materialized"]
        is_constrained = any(part.get("constraints") for part in (old, *old["columns"].values()))
        if is_constrained and materialized not in _WITH_CONSTRAINTS:
            yield f"its constraints are not enforced when it is materialized as {materialized}"


def _base_type(column: Model) -> str:
    """Return the type without its size, precision and scale, which may change."""
    return str(column.get("data_type") or "").partition("(")[0].strip().lower()


def _lost_constraints(old: Model, new: Model, enforced: tuple[str, ...]) -> list[str]:
    def constraints(part: Model) -> list[dict[str, Any]]:
        # A later dbt adds keys, which are empty unless they are used.
        return [{key: value for key, value in each.items() if value} for each in part.get("constraints") or ()]

    lost = []
    for constraint in constraints(old):
        if constraint["type"] in enforced and constraint not in constraints(new):
            lost.append(f"{constraint.get('name', constraint['type'])} constraint")
    return lost


def _exposures(key: str, *manifests: Mapping[str, Any]) -> list[str]:
    """Name the exposures below the model, before or after the change, each with its owner."""
    labels = {}
    for manifest in manifests:
        for below in order.reach(manifest.get("child_map") or {}, [key]):
            if exposure := (manifest.get("exposures") or {}).get(below):
                owner = (exposure.get("owner") or {}).get("name")
                labels[below] = f"{exposure['name']} ({owner})" if owner else exposure["name"]
    return sorted(labels.values())


def _message(breaks: list[str], exposures: list[str], *, is_removed: bool) -> str:
    sentences = [f"{'; '.join(breaks)}."]
    if exposures:
        sentences.append(f"Exposures that depend on it: {', '.join(exposures)}.")
    if is_removed:
        sentences.append("Keep the model until a deprecation_date that has been deployed is past.")
    else:
        sentences.append("Make the change in a new version of the model.")
    return " ".join(sentences)


def _where(model: Model, manifest: Manifest) -> Where:
    """Point to the model's entry in its YAML file, else its SQL file, else the project if both are gone."""
    for package, name in filter(None, (properties_file(model), own_file(model))):
        folder = manifest.root if package == manifest.project else manifest.root / manifest.packages_folder / package
        if (folder / name).is_file():
            return Where(folder / name, _line_of_entry(folder / name, model["name"]))
    return Where(manifest.root / PROJECT_FILE)


def _line_of_entry(path: Path, name: str) -> int:
    entry = re.compile(rf"""\bname:\s*["']?{re.escape(name)}\b""")
    for number, line in enumerate(files.read_text(path).splitlines(), 1):
        if entry.search(line):
            return number
    return 1
