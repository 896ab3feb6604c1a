"""Unchanged nodes that a review builds all the same, because what is live cannot stand in for them."""

from collections.abc import Callable, Collection, Iterable, Mapping

from dagship import order
from dagship.engines import changes, rehearsal
from dagship.engines.dbt.live_tables import LiveTables
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.order import Edges


def not_run_yet(
    live: Mapping[str, bytes], now: changes.Aspects, parents: Edges, manifest: Manifest, chosen: Collection[str]
) -> dict[str, str]:
    """Return the nodes above `chosen` whose tables may still be from an earlier release that built them differently."""
    unchanged = {key for key in _above(manifest, chosen, lambda node: True) if manifest.nodes[key].is_built}
    return rehearsal.not_run_yet(live, now, parents, unchanged)


def functions(manifest: Manifest, chosen: Collection[str]) -> dict[str, str]:
    """dbt cannot tell whether a live function exists, and making one reads no row."""
    reached = _above(manifest, chosen, lambda node: node.resource_type == "function")
    return {key: "a node that is built calls it" for key in sorted(reached) if manifest.nodes[key].is_built}


def missing(tables: LiveTables, manifest: Manifest, chosen: Collection[str]) -> dict[str, str]:
    """Return the nodes that `chosen` read and that have no live table, and those that they need in turn."""
    above = _above(manifest, chosen, lambda node: node.is_built)
    relations = {
        key for key in above if manifest.nodes[key].is_built and manifest.nodes[key].resource_type != "function"
    }
    absent = relations - tables.survey(relations, counts_rows=False).keys()
    needed = _above(manifest, chosen, lambda node: node.unique_id in absent or node.resource_type == "function")
    return dict.fromkeys(sorted(needed & absent), rehearsal.NO_LIVE_TABLE)


def behind_their_sources(manifest: Manifest, chosen: Collection[str], failed: Iterable[str]) -> dict[str, str]:
    """Return the unchanged nodes above each failed data test that saw both current source rows and the last run's.

    A new order whose customer is not yet in the live table fails such a test, though production builds both anew.
    """
    nodes = manifest.nodes
    parents = manifest.parents()
    stored = {key for key, node in nodes.items() if node.is_built and node.config.materialized != "view"}
    # These edges stop at each stored table that the review did not build, since there the live one was read.
    up_to_live_tables = {key: above for key, above in parents.items() if key in chosen or key not in stored}
    sources = {key for key, node in nodes.items() if node.source_name}
    below_sources = order.reach(order.invert(parents), sources)
    unchanged_and_fed = {key for key in below_sources.difference(chosen) if nodes[key].is_built}
    reasons: dict[str, str] = {}
    for test in sorted(key for key in failed if key in chosen and nodes[key].resource_type == "test"):
        inputs = order.reach(up_to_live_tables, [test])
        if inputs & sources and inputs & stored & unchanged_and_fed:
            above = order.reach(parents, [test]) & unchanged_and_fed
            reasons |= dict.fromkeys(sorted(above), f"{test} failed on live tables that may be behind their sources")
    return reasons


def _above(manifest: Manifest, chosen: Collection[str], is_followed: Callable[[Node], bool]) -> set[str]:
    """Return what lies above `chosen`, going only through ephemeral nodes and those that `is_followed` accepts."""
    followed = {key for key, node in manifest.nodes.items() if node.is_ephemeral or is_followed(node)}
    edges = {key: followed.intersection(node.depends_on.nodes) for key, node in manifest.nodes.items()}
    return order.reach(edges, chosen).difference(chosen)
