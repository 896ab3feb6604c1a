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
# Anything but a visible ASCII character.
_SPACE = "[!!-~]"


def _pattern(text: str) -> str:
    return _SPECIAL.sub(lambda match: _ESCAPES.get(match[0], _SPACE), text)


class Selectors:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._nodes = manifest.nodes
        self._by_last_names: defaultdict[str, list[str]] = defaultdict(list)
        self._by_leaf: defaultdict[str, list[str]] = defaultdict(list)
        entries: list[tuple[str, str]] = []
        for key, node in self._nodes.items():
            if node.resource_type == "source" or node.is_blank:
                continue
            entries += ((".".join(node.fqn), key), (".".join(node.fqn[1:]), key))
            is_versioned = node.resource_type == "model" and node.version is not None
            if is_versioned:
                self._by_last_names["_".join(node.fqn[-2:])].append(key)
            self._by_leaf[node.fqn[-2 if is_versioned else -1]].append(key)
        entries.sort()
        self._names = [name for name, _ in entries]
        self._keys = [key for _, key in entries]

    def arguments(self, wanted: Collection[str]) -> tuple[str, ...]:
        """`--select` and, where that is shorter, `--exclude`. For use with `--indirect-selection empty`."""
        chosen = set(wanted)
        select: list[str] = []
        extra: set[str] = set()
        rest = list(wanted)
        if len(rest) > 8:
            rest = self._by_folder(rest, chosen, select, extra)
        select += (self._exact(self._nodes[key], chosen.__contains__) for key in rest)
        exclude = [self._exact(self._nodes[key], lambda other: other not in chosen) for key in sorted(extra)]
        return ("--select", *dict.fromkeys(select), *(("--exclude", *dict.fromkeys(exclude)) if exclude else ()))

    def source(self, node: Node) -> str:
        """dbt splits this method's value at dots, so a dot in a name becomes a wildcard too."""
        names = (node.package_name, node.source_name or "", node.name)
        return "source:" + ".".join(_pattern(name).replace(".", "?") for name in names)

    def _by_folder(self, wanted: list[str], chosen: set[str], select: list[str], extra: set[str]) -> list[str]:
        """dbt scans every node for each selector, so a whole folder is named at once. Returns what is left."""
        left = []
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
                others = set() if _SPECIAL.search(prefix) else self._matches(prefix) - chosen
                others = {key for key in others if self._runs(self._nodes[key])}
                if (
                    not _SPECIAL.search(prefix)
                    and len(others) + 1 < len(inside) / 2
                    and self._separable(others, chosen)
                ):
                    select.append(f"fqn:{prefix}")
                    extra |= others
                else:
                    groups.append((depth + 1, inside))
        return left

    def _separable(self, others: set[str], chosen: set[str]) -> bool:
        return not any(self._narrow(self._nodes[key], lambda other: other not in chosen)[1] for key in others)

    @staticmethod
    def _runs(node: Node) -> bool:
        return node.is_built or node.is_test or node.is_ephemeral

    def _matches(self, value: str) -> set[str]:
        """What `fqn:<value>` selects."""
        names = self._names
        if wildcard := re.search(r"[?\[]", value):
            start = value[: wildcard.start()]
            span = range(bisect_left(names, start), bisect_left(names, start + "\U0010ffff"))
            found = {self._keys[index] for index in span if fnmatchcase(names[index], value)}
        else:
            low = bisect_left(names, value)
            found = set(self._keys[low : bisect_left(names, value + "\0", low)])
            low = bisect_left(names, value + ".", low)
            found.update(self._keys[low : bisect_left(names, value + "/", low)])
        if self._by_last_names:
            found.update(self._by_last_names.get("_".join(value.split(".")[-2:]), ()))
        found.update(self._by_leaf.get(value, ()))
        return found

    def _exact(self, node: Node, is_harmless: Callable[[str], bool]) -> str:
        selector, others = self._narrow(node, is_harmless)
        if others:
            files = some(f"{other.unique_id} ({other.original_file_path})" for other in others)
            message = f"no dbt selector can tell {node.unique_id} from {files}"
            raise BadInput(message, self._manifest.where(node), "Rename one of them.")
        return selector

    def _narrow(self, node: Node, is_harmless: Callable[[str], bool]) -> tuple[str, list[Node]]:
        value = _pattern(".".join(node.fqn))
        selector = f"fqn:{value}"
        others = [self._nodes[key] for key in self._matches(value) if not is_harmless(key)]
        if others:
            for method, matches in self._methods(node):
                if len(remaining := list(filter(matches, others))) < len(others):
                    selector, others = f"{selector},{method}", remaining
        return selector, others

    def _methods(self, node: Node) -> Iterator[tuple[str, Callable[[Node], bool]]]:
        yield f"resource_type:{node.resource_type}", lambda other: other.resource_type == node.resource_type
        yield f"package:{node.package_name}", lambda other: other.package_name == node.package_name
        file = _pattern(PurePosixPath(node.original_file_path).name)

        def in_file(other: Node) -> bool:
            path = PurePosixPath(other.original_file_path)
            return fnmatchcase(path.name, file) or fnmatchcase(path.stem, file)

        yield f"file:{file}", in_file
        if "." in (whole := ".".join(node.fqn)) and not _SPECIAL.search(whole) and whole[-1].isalnum():
            # A wildcard makes dbt match to the end of the name, and not by prefix.
            anchored = self._matches(value := f"{whole[:-1]}[{whole[-1]}]")
            yield f"fqn:{value}", lambda other: other.unique_id in anchored
        for parent in (self._nodes[key] for key in node.depends_on.nodes if key in self._nodes):
            yield self._child_of(parent)

    def _child_of(self, parent: Node) -> tuple[str, Callable[[Node], bool]]:
        if parent.resource_type == "source":
            method = self.source(parent)
            near = {
                key
                for key, node in self._nodes.items()
                if node.source_name and fnmatchcase(".".join(key.split(".")[1:]), method[7:])
            }
        else:
            value = _pattern(".".join(parent.fqn))
            method, near = f"fqn:{value}", self._matches(value)
        return f"{method}+1", lambda other: other.unique_id in near or not near.isdisjoint(other.depends_on.nodes)
