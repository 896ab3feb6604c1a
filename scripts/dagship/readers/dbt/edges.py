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
    tests = {key for key, node in nodes.items() if node.resource_type in ("test", "unit_test")}
    parents: dict[str, list[str]] = {}
    parents_of_tests: dict[str, list[str]] = {}
    for key, node in nodes.items():
        above = [parent for parent in dict.fromkeys(node.depends_on.nodes) if parent in nodes]
        if key in tests:
            parents_of_tests[key] = above
        else:
            parents[key] = [parent for parent in above if parent not in tests]
    try:
        ordered = order.parents_first(parents)
    except order.Loop as loop:
        where = manifest.where(nodes[loop.chain[0]])
        raise BadInput(f"models depend on each other in a loop: {loop}", where, "Remove one of these refs.") from None

    children = order.invert(parents)
    # Building this is costly, and only a test with several parents needs it.
    descendants = None
    for test, tested in parents_of_tests.items():
        if nodes[test].resource_type == "unit_test" or not tested:
            continue
        if len(tested) == 1:
            held_back = children[tested[0]]
        else:
            descendants = descendants or order.Descendants(ordered, children)
            held_back = descendants.first_below_all(tested)
        for name in held_back:
            parents[name].append(test)
    return parents | parents_of_tests


def connect(units: Units, parents: Mapping[str, list[str]], loaded_by: Mapping[str, list[str]]) -> None:
    """Set each unit's upstream. `loaded_by` names the tasks outside dbt that fill a source."""
    ordered = order.parents_first(parents)
    _set_upstream(units, parents, ordered, loaded_by)
    # Units can form a loop though their nodes do not, as when two folders each read from the other.
    if units.options.task_per != "model" or units.options.seed_task:
        loops = order.loops({name: unit.upstream for name, unit in units.by_id.items()})
        for names in loops:
            units.merge(names)
        if loops:
            _set_upstream(units, parents, ordered, loaded_by)
    _drop_edges_that_tests_imply(units)
    for before, after in pairwise(units.options.save_points):
        _add_save_point(units, before, after)


def _set_upstream(
    units: Units, parents: Mapping[str, list[str]], ordered: list[str], loaded_by: Mapping[str, list[str]]
) -> None:
    owner = {key: unit.id for key, unit in units.of.items()}
    for name, upstream in order.between_owners(parents, ordered, owner, loaded_by).items():
        units.by_id[name].upstream = upstream


def _drop_edges_that_tests_imply(units: Units) -> None:
    """A test task follows what it tests, so a unit that waits for the test task need not wait for that as well."""
    for unit in units.by_id.values():
        implied: set[str] = set()
        for name in unit.upstream:
            if name in units.by_id and units.by_id[name].kind == "test":
                implied |= units.by_id[name].upstream
        unit.upstream = unit.upstream - implied


def _add_save_point(units: Units, before: str, after: str) -> None:
    """Add an empty task that holds back the schema `after` until the schema `before` is built and tested."""
    earlier = _building_in(units, before)
    later = _building_in(units, after)
    if not earlier or not later:
        return
    upstream = {name: unit.upstream & units.by_id.keys() for name, unit in units.by_id.items()}
    tests = [name for name, unit in units.by_id.items() if unit.kind == "test"]
    earlier |= {name for name in tests if upstream[name] and upstream[name] <= earlier}
    # The gate cannot wait for a unit that itself waits for the later schema, since that would be a loop.
    behind_gate = order.reach(order.invert(upstream), later)
    gate = Unit(ids.legal(f"{before}_{after}_gateway"), "empty", upstream=earlier - behind_gate)
    for name in later:
        units.by_id[name].upstream.add(gate.id)
    units.by_id[gate.id] = gate


def _building_in(units: Units, schema: str) -> set[str]:
    """The ids of the units that build something in the schema."""
    names = set()
    for name, unit in units.by_id.items():
        if any(node.is_built and schema in (node.schema, node.config.schema) for node in unit.nodes):
            names.add(name)
    return names
