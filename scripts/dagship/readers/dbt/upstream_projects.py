"""Sensors for sources that another project published."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from dagship import log
from dagship.engines.dbt.manifest import Manifest
from dagship.graph import waits
from dagship.graph.model import Dag, UpstreamRun

# For each source, this gives the run and the task that build it. Without a task, the wait is for the whole DAG.
Waits = Mapping[str, tuple[UpstreamRun, str | None]]


def find(manifest: Manifest) -> Waits:
    """A source that no node reads needs no wait."""
    read = {parent for node in manifest.nodes.values() for parent in node.depends_on.nodes}
    source_waits = {}
    for key, node in manifest.nodes.items():
        if node.source_name and key in read:
            if given := node.all_meta.get(waits.UPSTREAM_KEY):
                source_waits[key] = waits.from_description(given, manifest.where(node))
            elif "dag" in node.all_meta:
                log.warn(
                    f"nothing waits for {node.name}: its package names a DAG, but no schedule",
                    manifest.where(node),
                    "Publish that project with dagship.",
                )
    return source_waits


def with_sensors(dag: Dag, manifest: Manifest, source_waits: Waits) -> Dag:
    """Add the sensors that the DAG's tasks already name as their upstream."""
    needed = {name for task in dag.tasks for name in task.upstream}
    now = datetime.now(UTC)
    sensors = {}
    for source, (run, task_id) in source_waits.items():
        sensor_id = waits.sensor_id(run, task_id)
        if sensor_id in needed:
            sensors[sensor_id] = waits.sensor(dag, run, task_id, manifest.where(manifest.nodes[source]), now)
    return replace(dag, tasks=(*sensors.values(), *dag.tasks))
