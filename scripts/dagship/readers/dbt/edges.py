"""The order of units: dbt's own edges, and tests that hold back what lies below all their parents."""

from collections.abc import Mapping
from itertools import pairwise

from dagship import order
from dagship.engines.dbt.manifest import Manifest
from dagship.errors import BadInput
from dagship.graph import ids
from dagship.readers.dbt.units import Unit, Units


def node_parents(manifest: Manifest) -> dict[str, list[str]]:
    """Each node's parents, and the tests that must pass before it by the rule of `dbt build`."""
    nodes = manifest.nodes
    parents = {
        key: [parent for parent in dict.fromkeys(node.depends_on.nodes) if parent in nodes]
        for key, node in nodes.items()
    }
    tests = {key: parents.pop(key) for key, node in nodes.items() if node.resource_type in ("test", "unit_test")}
    parents = {key: [parent for parent in above if parent in parents] for key, above in parents.items()}
    try:
        ordered = order.parents_first(parents)
    except order.Loop as loop:
        where = manifest.where(nodes[loop.chain[0]])
        raise BadInput(f"models depend on each other in a loop: {loop}", where, "Remove one of these refs.") from None
    children = order.invert(parents)
    descendants = None
    for key, above in tests.items():
        if nodes[key].resource_type == "unit_test" or not above:
            continue
        if len(above) > 1:
            descendants = descendants or order.Descendants(ordered, children)
        for name in descendants.first_below_all(above) if descendants and len(above) > 1 else children[above[0]]:
            parents[name].append(key)
    return parents | tests


def connect(units: Units, parents: Mapping[str, list[str]], loaded_by: Mapping[str, list[str]]) -> None:
    """Set each unit's upstream. `loaded_by` names the tasks outside dbt that fill a source."""
    ordered = order.parents_first(parents)
    _propagate(units, parents, ordered, loaded_by)
    if units.options.task_per != "model" or units.options.seed_task:
        loops = order.loops({name: unit.upstream for name, unit in units.by_id.items()})
        for names in loops:
            units.merge(names)
        if loops:
            _propagate(units, parents, ordered, loaded_by)
    for unit in units.by_id.values():
        # A test task already follows what it tests.
        tests = [
            units.by_id[name] for name in unit.upstream if name in units.by_id and units.by_id[name].kind == "test"
        ]
        unit.upstream = unit.upstream.difference(*(test.upstream for test in tests))
    for before, after in pairwise(units.options.save_points):
        _save_point(units, before, after)


def _propagate(
    units: Units, parents: Mapping[str, list[str]], ordered: list[str], loaded_by: Mapping[str, list[str]]
) -> None:
    owner = {key: unit.id for key, unit in units.of.items()}
    for name, upstream in order.between_owners(parents, ordered, owner, loaded_by).items():
        units.by_id[name].upstream = upstream


def _save_point(units: Units, before: str, after: str) -> None:
    def in_schema(schema: str) -> set[str]:
        return {
            name
            for name, unit in units.by_id.items()
            if any(node.is_built and schema in (node.schema, node.config.schema) for node in unit.nodes)
        }

    earlier, later = in_schema(before), in_schema(after)
    if not earlier or not later:
        return
    upstream = {name: unit.upstream & units.by_id.keys() for name, unit in units.by_id.items()}
    earlier |= {
        name
        for name, unit in units.by_id.items()
        if unit.kind == "test" and upstream[name] and upstream[name] <= earlier
    }
    gate = Unit(
        ids.legal(f"{before}_{after}_gateway"), "empty", upstream=earlier - order.reach(order.invert(upstream), later)
    )
    for name in later:
        units.by_id[name].upstream.add(gate.id)
    units.by_id[gate.id] = gate
