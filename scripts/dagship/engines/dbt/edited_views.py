"""Edits of a view that dbt carries out only in a full refresh, on warehouses other than PostgreSQL and DuckDB."""

from collections.abc import Collection

from dagship.engines import changes, rehearsal
from dagship.engines.baseline import Snapshot
from dagship.engines.changes import Aspects
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.results import Result


def in_place_of_tables(manifest: Manifest, live: Snapshot, now: Aspects) -> list[str]:
    """On BigQuery, dbt refuses to replace a table by a view."""
    if manifest.metadata.adapter_type != "bigquery":
        return []
    edited = changes.differing_in("materialization", live, now)
    return [node.unique_id for node in _among(edited, manifest, ["view"])]


def only_refreshed(manifest: Manifest, live: Snapshot, now: Aspects) -> list[Result]:
    """Report the materialized views whose live definition stays, and of which no clone can be made."""
    if manifest.metadata.adapter_type in ("postgres", "duckdb"):
        return []
    edited = changes.differing_in("SQL", live, now) - changes.differing_in("materialization", live, now)
    reason = "dbt keeps the live definition of such a view until a full refresh, and the review built the new one"
    results = []
    for node in _among(edited, manifest, ["materialized_view", "dynamic_table"]):
        if not node.config.full_refresh:
            results.append(rehearsal.not_rehearsed(node.unique_id, manifest.where(node), reason))
    return results


def _among(keys: Collection[str], manifest: Manifest, materializations: Collection[str]) -> list[Node]:
    return [
        node for key, node in manifest.nodes.items() if key in keys and node.config.materialized in materializations
    ]
