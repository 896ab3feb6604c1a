"""Sensors for sources that another project published."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from dagship import log
from dagship.engines.dbt.manifest import Manifest
from dagship.graph import waits
from dagship.graph.model import Dag, UpstreamRun

Waits = Mapping[str, tuple[UpstreamRun, str | None]]


def find(manifest: Manifest) -> Waits:
    """By source, among those that something reads."""
    read = {parent for node in manifest.nodes.values() for parent in node.depends_on.nodes}
    found = {}
    for key, node in manifest.nodes.items():
        if node.source_name and key in read:
            if given := node.all_meta.get(waits.UPSTREAM_KEY):
                found[key] = waits.from_description(given, manifest.where(node))
            elif "dag" in node.all_meta:
                log.warn(
                    f"nothing waits for {node.name}: its package names a DAG, but no schedule",
                    manifest.where(node),
                    "Publish that project with dagship.",
                )
    return found


def with_sensors(dag: Dag, manifest: Manifest, found: Waits) -> Dag:
    needed, now = {name for task in dag.tasks for name in task.upstream}, datetime.now(UTC)
    sensors = {
        name: waits.sensor(dag, *wait, manifest.where(manifest.nodes[key]), now)
        for key, wait in found.items()
        if (name := waits.sensor_id(*wait)) in needed
    }
    return replace(dag, tasks=(*sensors.values(), *dag.tasks))
