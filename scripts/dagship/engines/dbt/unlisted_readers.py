"""Nodes that read a rebuilt table without a `ref` to it. A review cannot point them at its own table."""

import re
from collections.abc import Collection, Iterator

from dagship import log
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.errors import some
from dagship.results import Result

# This matches a table's name that is written out with its schema, and perhaps its database.
_WRITTEN_OUT = re.compile(r"""\b(?:from|join)\s+([\w"`-]+(?:\.[\w"`]+){1,2})""", re.IGNORECASE)


def unchecked(manifest: Manifest, built: Collection[str]) -> list[Result]:
    """`manifest` is the environment's own, which says where the live table of each of `built` is."""
    nodes = manifest.nodes
    # This maps each way to write a rebuilt table's name to the name of its node.
    live_tables = {}
    for key in built:
        if key in nodes and nodes[key].is_built:
            for name in _names(nodes[key]):
                live_tables[name] = nodes[key].name
    results = []
    for key, node in nodes.items():
        if not (node.is_built or node.is_test or node.is_ephemeral):
            continue
        read = {live_tables[name] for name in _read_without_ref(node, manifest) if name in live_tables}
        read.discard(node.name)
        if read:
            message = f"it reads {some(sorted(read))} without ref(), so it was not tried on the changed table"
            results.append(Result(f"part of {key}", "unchecked", manifest.where(node), message))
            log.warn(f"not checked: part of {key}: {message}", manifest.where(node))
    return results


def _read_without_ref(node: Node, manifest: Manifest) -> Iterator[str]:
    for name in _WRITTEN_OUT.findall(node.raw_code or ""):
        yield re.sub('["`]', "", name).lower()
    for key in node.depends_on.nodes:
        if key in manifest.nodes and manifest.nodes[key].source_name:
            yield manifest.nodes[key].location.lower()


def _names(node: Node) -> tuple[str, str]:
    return node.location.lower(), f"{node.schema}.{node.alias or node.name}".lower()
