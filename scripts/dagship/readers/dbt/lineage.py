"""dbt's nodes for the lineage page, and for references from YAML tasks."""

from pathlib import PurePosixPath

from dagship.engines.dbt.manifest import BUILT, Manifest, Node
from dagship.graph.lineage import Item


def items(manifest: Manifest) -> list[Item]:
    test_names: dict[str, list[str]] = {}
    shown: dict[str, Node] = {}
    for key, node in manifest.nodes.items():
        if node.is_test:
            for parent in node.depends_on.nodes:
                test_names.setdefault(parent, []).append(node.name)
        if node.resource_type in BUILT or node.resource_type in ("source", "exposure"):
            shown[key] = node
    described = []
    for key, node in shown.items():
        name = node.name
        if node.source_name:
            name = f"{node.source_name}.{node.name}"
        elif node.version is not None:
            name = f"{node.name}.v{node.version}"
        item = Item(
            id=key,
            name=name,
            kind=node.resource_type,
            folder=_folder(manifest, node),
            parents=tuple(parent for parent in node.depends_on.nodes if parent in shown),
            where=manifest.where(node),
            config=_config(node, test_names.get(key, [])),
            sql=node.raw_code or "",
        )
        described.append(item)
    return described


def _folder(manifest: Manifest, node: Node) -> tuple[str, ...]:
    package = () if node.package_name == manifest.project else (node.package_name,)
    if node.source_name:
        return ("dbt", *package, "sources")
    return ("dbt", *package, *PurePosixPath(node.original_file_path).parent.parts)


def _config(node: Node, tests: list[str]) -> dict[str, object]:
    relation = node.relation_name
    if not relation and not node.is_ephemeral:
        relation = node.location
    config = {
        "relation": relation,
        "database": node.database,
        "schema": node.schema,
        "alias": node.alias,
        "materialized": node.config.materialized,
        "description": node.description,
        "meta": node.all_meta,
        "tests": tests,
    }
    return {name: value for name, value in config.items() if value}
