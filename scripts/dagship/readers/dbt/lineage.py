"""dbt's nodes for the lineage page, and for references from YAML tasks."""

from pathlib import PurePosixPath

from dagship.engines.dbt.manifest import BUILT, Manifest, Node
from dagship.graph.lineage import Item


def items(manifest: Manifest) -> list[Item]:
    tests: dict[str, list[str]] = {}
    for node in manifest.nodes.values():
        for parent in node.depends_on.nodes if node.is_test else ():
            tests.setdefault(parent, []).append(node.name)
    shown = {
        key: node
        for key, node in manifest.nodes.items()
        if node.resource_type in BUILT or node.resource_type in ("source", "exposure")
    }
    return [
        Item(
            key,
            f"{node.source_name}.{node.name}"
            if node.source_name
            else node.name
            if node.version is None
            else f"{node.name}.v{node.version}",
            node.resource_type,
            _folder(manifest, node),
            tuple(parent for parent in node.depends_on.nodes if parent in shown),
            manifest.where(node),
            {name: value for name, value in _config(node, tests.get(key, [])).items() if value},
            node.raw_code or "",
        )
        for key, node in shown.items()
    ]


def _folder(manifest: Manifest, node: Node) -> tuple[str, ...]:
    package = () if node.package_name == manifest.project else (node.package_name,)
    return (
        "dbt",
        *package,
        *(("sources",) if node.source_name else PurePosixPath(node.original_file_path).parent.parts),
    )


def _config(node: Node, tests: list[str]) -> dict[str, object]:
    return {
        "relation": node.relation_name or (not node.is_ephemeral and node.location),
        "database": node.database,
        "schema": node.schema,
        "alias": node.alias,
        "materialized": node.config.materialized,
        "description": node.description,
        "meta": node.all_meta,
        "tests": tests,
    }
