"""Ordering and reachability, without recursion, so that chains can be any length."""

from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

Edges = Mapping[str, Collection[str]]


class Loop(Exception):
    def __init__(self, chain: list[str]) -> None:
        super().__init__(" -> ".join(chain if len(chain) <= 40 else [*chain[:20], "...", *chain[-20:]]))
        self.chain = chain


def invert(parents: Edges) -> dict[str, list[str]]:
    children: dict[str, list[str]] = {name: [] for name in parents}
    for name, above in parents.items():
        for parent in above:
            children.setdefault(parent, []).append(name)
    return children


def parents_first(parents: Edges) -> list[str]:
    children = invert(parents)
    waiting = {name: len(above) for name, above in parents.items()}
    ordered = [name for name, number in waiting.items() if not number]
    for name in ordered:
        for child in children[name]:
            waiting[child] -= 1
            if not waiting[child]:
                ordered.append(child)
    if len(ordered) < len(parents):
        raise Loop(_chain({name: parents[name] for name in parents if waiting[name]}))
    return ordered


def reach(edges: Edges, starts: Iterable[str]) -> set[str]:
    """`starts` and all that the edges lead to from them."""
    seen = set(starts)
    queue = list(seen)
    for name in queue:
        for other in edges.get(name, ()):
            if other not in seen:
                seen.add(other)
                queue.append(other)
    return seen


def between_owners(
    parents: Edges, ordered: list[str], owner: Mapping[str, str], extra: Edges | None = None
) -> dict[str, set[str]]:
    """The edges between the tasks that own nodes. A node without an owner passes its parents on to its children.

    `extra` adds, for a node, tasks that come before it.
    """
    upstream: dict[str, set[str]] = {name: set() for name in owner.values()}
    nearest: dict[str, set[str]] = {}
    for key in ordered:
        above = set(extra.get(key, ()) if extra else ()).union(*(nearest[parent] for parent in parents[key]))
        if (name := owner.get(key)) is not None:
            upstream[name] |= above - {name}
            above = {name}
        nearest[key] = above
    return upstream


def loops(parents: Edges) -> list[set[str]]:
    """Each largest set of names that all depend on one another."""
    import networkx

    graph = networkx.DiGraph((parent, name) for name, above in parents.items() for parent in above)
    return [names for names in networkx.strongly_connected_components(graph) if len(names) > 1]


def all_loops(parents: Edges) -> list[list[str]]:
    """One chain for each set of names that depend on one another."""
    try:
        parents_first(parents)
    except Loop:
        tangles = [*loops(parents), *({name} for name, above in parents.items() if name in above)]
        return [
            _chain({name: [other for other in parents[name] if other in names] for name in sorted(names)})
            for names in tangles
        ]
    return []


def _chain(parents: Edges) -> list[str]:
    """`parents` must hold a loop."""
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        return list(error.args[1])
    raise AssertionError("no loop")


class Descendants:
    """Finds the first nodes that lie below all of several others, with one bit a node."""

    def __init__(self, ordered: list[str], children: Edges) -> None:
        # Counted from the end, a node's descendants all have lower bits than its own.
        self._names = ordered[::-1]
        self._below: dict[str, int] = {}
        bit = {name: index for index, name in enumerate(self._names)}
        for name in self._names:
            below = 0
            for child in children[name]:
                below |= self._below[child] | 1 << bit[child]
            self._below[name] = below

    def first_below_all(self, names: Iterable[str]) -> list[str]:
        common = -1
        for name in names:
            common &= self._below[name]
        found = []
        while common > 0:
            index = common.bit_length() - 1
            found.append(self._names[index])
            common &= ~(self._below[found[-1]] | 1 << index)
        return found
