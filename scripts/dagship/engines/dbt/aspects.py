"""What counts as a change of a dbt node. Both sides are parsed for the same target, so targets cannot differ."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from dagship import files, order
from dagship.engines.dbt.manifest import decode

_ONLY_DESCRIBES = ("meta", "tags", "docs", "group", "access")


def of(manifest: Path, sources: Mapping[str, bytes], whole_project: Mapping[str, str]) -> dict[str, dict[str, str]]:
    raw = decode(manifest, dict[str, Any])
    macros = raw.get("macros", {})

    calls = {name: macro.get("depends_on", {}).get("macros", ()) for name, macro in macros.items()}

    @cache
    def macro_hash(key: str) -> str:
        return _hash(sorted(macros[name]["macro_sql"] for name in order.reach(calls, [key]) if name in macros))

    found = {}
    for section in ("nodes", "sources", "unit_tests", "functions"):
        for key, node in raw.get(section, {}).items():
            # dbt compares a large seed by its path alone.
            is_seed = node["resource_type"] == "seed" and node["original_file_path"] in sources
            code = (
                files.sha256(sources[node["original_file_path"]])
                if is_seed
                else node.get("raw_code") or node.get("checksum")
            )
            config = {name: value for name, value in node.get("config", {}).items() if name not in _ONLY_DESCRIBES}
            columns = node.get("columns", {}).values() if config.get("contract", {}).get("enforced") else ()
            depends_on = node.get("depends_on", {})
            found[key] = {
                "SQL" if not is_seed else "data": _hash([code, node.get("test_metadata")]),
                "config": _hash(
                    [
                        config,
                        node.get("constraints"),
                        [[column.get(name) for name in ("name", "data_type", "constraints")] for column in columns],
                    ]
                ),
                "location": _hash([node.get(name) for name in ("database", "schema", "alias", "identifier")]),
                "parents": _hash(sorted(depends_on.get("nodes", ()))),
                "macros": _hash(sorted(map(macro_hash, depends_on.get("macros", ())))),
            }
    # dbt finds these by name when it builds, so no node lists them.
    overrides = sorted(
        macro["macro_sql"]
        for macro in macros.values()
        if macro["package_name"] == raw["metadata"].get("project_name")
        and ("__" in macro["name"] or macro["name"].startswith("materialization_"))
    )
    return found | {"": {**whole_project, "materializations or adapter macros": _hash(overrides)}}


def _hash(value: Any) -> str:
    return files.sha256(msgspec.json.encode(value, order="sorted"))[:12]
