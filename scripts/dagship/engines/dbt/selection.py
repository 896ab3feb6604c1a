"""Selectors that match given nodes and nothing else.

dbt has no selector for a unique id, and `fqn:` also matches by prefix, without the package, and by a
model's last names. So this works out what else each `fqn:` would match, and intersects further methods until nothing
does. It only predicts the few forms that it writes; users' selectors always go to dbt.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from dagship.engines.dbt.manifest import Manifest, Node
from dagship.errors import BadInput, some

# A space or comma would end the selector, and the rest are operators or wildcards in it.
_SPECIAL = re.compile(r"[\s,*?\[\]+]")
_ESCAPES = {"*": "[*]", "?": "[?]", "[": "[[]", "]": "[]]", "+": "[+]", ",": "[!!-+/-~-]"}
# This pattern stands for a space. It matches anything but a visible ASCII character.
_SPACE = "[!!-~]"
# Up to this many nodes are named one by one, with no search for whole folders.
_FEW_NODES = 8

# A method is one part of a selector, with a function that predicts whether it matches a node.
_Method = tuple[str, Callable[[Node], bool]]


def _pattern(text: str) -> str:
    """Return a wildcard pattern that matches `text` and can stand in a selector."""
    return _SPECIAL.sub(lambda match: _ESCAPES.get(match[0], _SPACE), text)


class Selectors:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._nodes = manifest.nodes
        # `fqn:` also matches a versioned model by its name and version, and any node by its bare name.
        self._by_last_names: defaultdict[str, list[str]] = defaultdict(list)
        self._by_leaf: defaultdict[str, list[str]] = defaultdict(list)
        entries: list[tuple[str, str]] = []
        for key, node in self._nodes.items():
            if node.resource_type == "source" or node.is_blank:
                continue
            entries += ((".".join(node.fqn), key), (".".join(node.fqn[1:]), key))
            if node.resource_type == "model" and node.version is not None:
                # The fqn of a versioned model ends with its name and then its version.
                self._by_last_names["_".join(node.fqn[-2:])].append(key)
                self._by_leaf[node.fqn[-2]].append(key)
            else:
                self._by_leaf[node.fqn[-1]].append(key)
        # Each node's dotted name is listed with and without its package, and sorted for a search by prefix.
        entries.sort()
        self._names = [name for name, _ in entries]
        self._keys = [key for _, key in entries]

    def arguments(self, wanted: Collection[str]) -> tuple[str, ...]:
        """Return `--select` and, where that is shorter, `--exclude`. They need `--indirect-selection empty`."""
        chosen = set(wanted)
        select: list[str] = []
        unwanted: set[str] = set()
        rest = list(wanted)
        if len(rest) > _FEW_NODES:
            select, unwanted, rest = self._by_folder(rest, chosen)
        select += (self._exact(self._nodes[key], chosen.__contains__) for key in rest)
        exclude = [self._exact(self._nodes[key], lambda other: other not in chosen) for key in sorted(unwanted)]
        arguments = ("--select", *dict.fromkeys(select))
        if exclude:
            arguments += ("--exclude", *dict.fromkeys(exclude))
        return arguments

    def source(self, node: Node) -> str:
        """dbt splits this method's value at dots, so a dot in a name becomes a wildcard too."""
        names = (node.package_name, node.source_name or "", node.name)
        return "source:" + ".".join(_pattern(name).replace(".", "?") for name in names)

    def _by_folder(self, wanted: list[str], chosen: set[str]) -> tuple[list[str], set[str], list[str]]:
        """Name whole folders at once, because dbt scans every node for each selector.

        Return the folders' selectors, the unwanted nodes that they match too, and the wanted nodes that are left.
        """
        select = []
        unwanted: set[str] = set()
        left = []
        # This list grows during the loop: a folder that cannot be named whole is tried again one level deeper.
        groups = [(0, wanted)]
        for depth, keys in groups:
            folders = defaultdict(list)
            for key in keys:
                fqn = self._nodes[key].fqn
                if len(fqn) > depth + 1:
                    folders[".".join(fqn[: depth + 1])].append(key)
                else:
                    left.append(key)
            for prefix, inside in folders.items():
                if _SPECIAL.search(prefix):
                    groups.append((depth + 1, inside))
                    continue
                others = {key for key in self._matches(prefix) - chosen if self._runs(self._nodes[key])}
                # The folder takes one selector, and each unwanted node in it takes one more.
                is_much_shorter = len(others) + 1 < len(inside) / 2
                if is_much_shorter and self._separable(others, chosen):
                    select.append(f"fqn:{prefix}")
                    unwanted |= others
                else:
                    groups.append((depth + 1, inside))
        return select, unwanted, left

    def _separable(self, others: set[str], chosen: set[str]) -> bool:
        """Tell whether each of `others` can be excluded without excluding one of `chosen`."""
        for key in others:
            _, also_matched = self._narrow(self._nodes[key], lambda other: other not in chosen)
            if also_matched:
                return False
        return True

    @staticmethod
    def _runs(node: Node) -> bool:
        return node.is_built or node.is_test or node.is_ephemeral

    def _matches(self, value: str) -> set[str]:
        """Return the ids of the nodes that `fqn:<value>` selects."""
        names = self._names
        if wildcard := re.search(r"[?\[]", value):
            start = value[: wildcard.start()]
            span = range(bisect_left(names, start), bisect_left(names, start + "\U0010ffff"))
            matched = {self._keys[index] for index in span if fnmatchcase(names[index], value)}
        else:
            # The first range holds the names that equal the value. The second holds those that go on with a dot,
            # since "/" is the character after ".".
            low = bisect_left(names, value)
            matched = set(self._keys[low : bisect_left(names, value + "\0", low)])
            low = bisect_left(names, value + ".", low)
            matched.update(self._keys[low : bisect_left(names, value + "/", low)])
        if self._by_last_names:
            matched.update(self._by_last_names.get("_".join(value.split(".")[-2:]), ()))
        matched.update(self._by_leaf.get(value, ()))
        return matched

    def _exact(self, node: Node, is_harmless: Callable[[str], bool]) -> str:
        selector, others = self._narrow(node, is_harmless)
        if others:
            files = some(f"{other.unique_id} ({other.original_file_path})" for other in others)
            message = f"no dbt selector can tell {node.unique_id} from {files}"
            raise BadInput(message, self._manifest.where(node), "Rename one of them.")
        return selector

    def _narrow(self, node: Node, is_harmless: Callable[[str], bool]) -> tuple[str, list[Node]]:
        """Return the narrowest selector of `node`, and the nodes that it still matches and that are not harmless."""
        value = _pattern(".".join(node.fqn))
        selector = f"fqn:{value}"
        others = [self._nodes[key] for key in self._matches(value) if not is_harmless(key)]
        if others:
            for method, matches in self._methods(node):
                remaining = list(filter(matches, others))
                if len(remaining) < len(others):
                    selector = f"{selector},{method}"
                    others = remaining
        return selector, others

    def _methods(self, node: Node) -> Iterator[_Method]:
        """Yield the methods that match `node` and may tell it from others."""
        yield f"resource_type:{node.resource_type}", lambda other: other.resource_type == node.resource_type
        yield f"package:{node.package_name}", lambda other: other.package_name == node.package_name
        file = _pattern(PurePosixPath(node.original_file_path).name)

        def in_file(other: Node) -> bool:
            path = PurePosixPath(other.original_file_path)
            return fnmatchcase(path.name, file) or fnmatchcase(path.stem, file)

        yield f"file:{file}", in_file
        whole = ".".join(node.fqn)
        if "." in whole and not _SPECIAL.search(whole) and whole[-1].isalnum():
            # A wildcard makes dbt match to the end of the name, and not by prefix.
            value = f"{whole[:-1]}[{whole[-1]}]"
            anchored = self._matches(value)
            yield f"fqn:{value}", lambda other: other.unique_id in anchored
        # With `--indirect-selection empty`, these versions of dbt ignore a `+`, and would then run no such test.
        if (1, 5) <= self._manifest.dbt_version < (1, 9):
            return
        for key in node.depends_on.nodes:
            if key in self._nodes:
                yield self._child_of(self._nodes[key])

    def _child_of(self, parent: Node) -> _Method:
        """`+1` selects the nodes that a method matches, and their direct children."""
        if parent.resource_type == "source":
            method = self.source(parent)
            pattern = method.removeprefix("source:")
            parents = set()
            for key, node in self._nodes.items():
                # A source's id is "source.", and then the three names that the pattern holds.
                if node.source_name and fnmatchcase(key.partition(".")[2], pattern):
                    parents.add(key)
        else:
            value = _pattern(".".join(parent.fqn))
            method = f"fqn:{value}"
            parents = self._matches(value)
        return f"{method}+1", lambda other: other.unique_id in parents or not parents.isdisjoint(other.depends_on.nodes)
