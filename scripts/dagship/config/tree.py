"""Values as they were typed, each with its file and line."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from dagship.errors import Where

YES = frozenset({"true", "yes", "on"})
NO = frozenset({"false", "no", "off"})
# What a `null` does in a merge: it removes the value below it, or is a value like any other. One that is "passed on"
# removes too, but stays if there was nothing to remove, for a later merge over another file.
Nulls = Literal["remove", "keep", "pass on"]
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?")


class Bare(str):
    """A scalar without quotes. The field that receives it decides its type."""

    __slots__ = ()


class Map(dict[str, Any]):
    """A YAML mapping. `where` is its own position, and `at` holds the position of each key."""

    __slots__ = ("at", "where")

    def __init__(self, where: Where) -> None:
        self.where = where
        self.at: dict[str, Where] = {}

    def put(self, key: str, value: object, where: Where) -> None:
        self[key] = value
        self.at[key] = where

    @classmethod
    def of(cls, values: Mapping[str, Any], where: Where) -> "Map":
        """A mapping in which every key has the same position."""
        made = cls(where)
        made.update(values)
        made.at = dict.fromkeys(values, where)
        return made

    def only(self, keys: Iterable[str]) -> "Map":
        kept = Map(self.where)
        for key in keys:
            kept[key] = self[key]
            kept.at[key] = self.at[key]
        return kept

    def without(self, *keys: str) -> "Map":
        return self.only(key for key in self if key not in keys)


class Seq(list[Any]):
    """A YAML list. `where` is its own position, and `at` holds the position of each item."""

    __slots__ = ("at", "where")

    def __init__(self, where: Where) -> None:
        self.where = where
        self.at: list[Where] = []


def free(value: Any) -> Any:
    """Plain values for a place with no schema.

    A bare scalar is a number only if that loses nothing, so `1.10` and `007` stay text.
    """
    if isinstance(value, Bare):
        word = value.lower()
        if word in YES or word in NO:
            return word in YES
        if match := _NUMBER.fullmatch(value):
            number = float(value) if match[2] else int(value)
            if str(number) == value:
                return number
        return str(value)
    if isinstance(value, dict):
        return {key: free(item) for key, item in value.items()}
    if isinstance(value, list):
        return [free(item) for item in value]
    return value


def locate(tree: Map, path: Sequence[str | int]) -> Where:
    """The position of the deepest part of `path` that the tree has."""
    node: Any = tree
    where = tree.where
    for step in path:
        has_key = isinstance(node, Map) and step in node
        has_index = isinstance(node, Seq) and step in range(len(node))
        if has_key or has_index:
            where = node.at[step]
            node = node[step]
    return where


def leaves(value: Any, *path: str | int) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """Every scalar and empty collection, with its path."""
    if value and isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in children:
            yield from leaves(item, *path, key)
    else:
        yield path, value


def branch(tree: Map, *path: str) -> Map:
    """The mapping at `path`, or an empty one."""
    for key in path:
        tree = tree[key] if isinstance(tree.get(key), Map) else Map(tree.where)
    return tree


def merge(lower: Map, upper: Map, nulls: Nulls = "remove") -> Map:
    """Mappings merge at every depth; lists and scalars replace. For settings, use `Section.overlay`."""
    merged = Map(upper.where if upper else lower.where)
    merged.update(lower)
    merged.at.update(lower.at)
    for key, value in upper.items():
        if value is None and (nulls == "remove" or (nulls == "pass on" and lower.get(key) is not None)):
            merged.pop(key, None)
        elif isinstance(value, Map):
            below = lower.get(key)
            if not isinstance(below, Map):
                below = Map(value.where)
            merged.put(key, merge(below, value, nulls), upper.at[key])
        else:
            merged.put(key, value, upper.at[key])
    return merged


def overridden(lower: Map, upper: Map, *path: str) -> Iterator[tuple[str, ...]]:
    """The path of each value in `lower` that `upper` changes or removes."""
    for key, value in upper.items():
        if isinstance(value, Map) and isinstance(lower.get(key), Map):
            yield from overridden(lower[key], value, *path, key)
        elif key in lower and lower[key] != value:
            yield (*path, key)
