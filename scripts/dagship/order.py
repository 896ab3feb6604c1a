"""Ordering and reachability, without recursion, so that chains can be any length."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

Edges = Mapping[str, Collection[str]]


class Loop(Exception):
    """The edges form a loop. In `chain`, each name is a parent of the next, and the last is the first again."""

    def __init__(self, chain: list[str]) -> None:
        shown = chain
        if len(chain) > 40:
            shown = [*chain[:20], "...", *chain[-20:]]
        super().__init__(" -> ".join(shown))
        self.chain = chain


def invert(parents: Edges) -> dict[str, list[str]]:
    children: dict[str, list[str]] = {name: [] for name in parents}
    for name, above in parents.items():
        for parent in above:
            children.setdefault(parent, []).append(name)
    return children


def parents_first(parents: Edges) -> list[str]:
    """Order the names so that each comes after its parents, or raise `Loop`."""
    children = invert(parents)
    waiting = {name: len(above) for name, above in parents.items()}
    ordered = [name for name, number in waiting.items() if not number]
    # The list is also the queue, so it grows while it is read.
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
    # For each node, this holds the tasks that its children must wait for.
    nearest: dict[str, set[str]] = {}
    for key in ordered:
        above = set(extra.get(key, ())) if extra else set()
        for parent in parents[key]:
            above |= nearest[parent]
        if (name := owner.get(key)) is not None:
            upstream[name] |= above - {name}
            above = {name}
        nearest[key] = above
    return upstream


def loops(parents: Edges) -> list[set[str]]:
    """Each largest set of names that all depend on one another. The same edges always give the same order.

    This is Kosaraju's algorithm. Take the name that a walk down the edges finishes last: all its ancestors are in a
    loop with it. Set those aside, and the same holds for the last of the rest.
    """
    placed: set[str] = set()
    groups = []
    for start in reversed(_finishing_order(parents)):
        if start in placed:
            continue
        placed.add(start)
        group = [start]
        for name in group:
            for parent in parents.get(name, ()):
                if parent not in placed:
                    placed.add(parent)
                    group.append(parent)
        if len(group) > 1:
            groups.append(set(group))
    return groups[::-1]


def _finishing_order(parents: Edges) -> list[str]:
    """The names that have edges, in the order in which a depth-first walk from parents to children leaves them."""
    children: dict[str, list[str]] = {}
    for name, above in parents.items():
        for parent in above:
            children.setdefault(parent, []).append(name)
            children.setdefault(name, [])
    finished = []
    seen = set()
    for start in children:
        if start in seen:
            continue
        seen.add(start)
        # Each name on the path keeps an iterator, so the walk goes on with its next child when it comes back.
        path = [(start, iter(children[start]))]
        while path:
            name, remaining = path[-1]
            child = next(remaining, None)
            if child is None:
                finished.append(name)
                path.pop()
            elif child not in seen:
                seen.add(child)
                path.append((child, iter(children[child])))
    return finished


def all_loops(parents: Edges) -> list[list[str]]:
    """One chain for each set of names that depend on one another, and for each name that depends on itself."""
    with suppress(Loop):
        parents_first(parents)
        return []
    own_parents = [{name} for name, above in parents.items() if name in above]
    chains = []
    for group in loops(parents) + own_parents:
        edges_within = {}
        for name in sorted(group):
            edges_within[name] = [parent for parent in parents[name] if parent in group]
        chains.append(_chain(edges_within))
    return chains


def _chain(parents: Edges) -> list[str]:
    """The names along one loop. `parents` must hold a loop."""
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        return list(error.args[1])
    raise AssertionError("no loop")


class Descendants:
    """Finds the first nodes that lie below all of several others. A set of nodes is an integer, with a bit for each."""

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
        """The nodes that descend from all of `names`, without those that descend from another such node."""
        common = -1  # Every bit is set.
        for name in names:
            common &= self._below[name]
        firsts = []
        while common > 0:
            highest_bit = common.bit_length() - 1
            first = self._names[highest_bit]
            firsts.append(first)
            common &= ~(self._below[first] | 1 << highest_bit)
        return firsts
