"""Which nodes a review has to build, and why."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from dagship import log, order
from dagship.order import Edges

# By node, a hash for each aspect of it, such as its SQL. The node "" stands for the whole project.
Aspects = Mapping[str, Mapping[str, str]]
FILE = "aspects.json"
# The project's aspect that says how the others were made. Hashes of two formats cannot be compared.
FORMAT = "format"
# A node's aspect that leaves its rows alone, so a change of it builds nothing below the node.
DOCUMENTATION = "documentation"
# A node's aspect that builds it only when nothing else is built, since hooks do not run without a node.
READ_BY_HOOKS = "what the on-run hooks read"
_MOST_SHOWN = 50


@dataclass(frozen=True)
class Changes:
    reasons: dict[str, str]
    is_everything: bool
    # These nodes are in `reasons` only because a node above them changed.
    downstream: frozenset[str] = frozenset()

    def downstream_in(self, reasons: Mapping[str, str]) -> list[str]:
        """Those of a review's nodes that lie downstream, and for which the review has no other reason."""
        return [name for name, reason in reasons.items() if name in self.downstream and reason == self.reasons[name]]


def since(baseline: Mapping[str, bytes] | None, now: Aspects, parents: Edges) -> Changes:
    if not baseline or FILE not in baseline:
        return _everything(parents, "there is no release to compare with")
    before: Aspects = json.loads(baseline[FILE])
    project_differences = _differing(before.get("", {}), now[""])
    if FORMAT in project_differences:
        return _everything(parents, "the live release was recorded by another version of dagship")
    if project_differences:
        return _everything(parents, f"{', '.join(project_differences)} changed")
    reasons, downstream = _reasons(before, now, parents)
    lines = [*reasons.items(), *((name, "removed") for name in sorted(before.keys() - now.keys()))]
    for name, reason in lines[:_MOST_SHOWN]:
        log.say(f"  {name}: {reason}")
    if len(lines) > _MOST_SHOWN:
        log.say(f"  and {len(lines) - _MOST_SHOWN:,} more, listed in reports/")
    return Changes(reasons, is_everything=False, downstream=frozenset(downstream))


def removed(baseline: Mapping[str, bytes] | None, now: Aspects) -> list[str]:
    """The nodes that only the live release has."""
    return sorted(json.loads(baseline[FILE]).keys() - now.keys()) if baseline and FILE in baseline else []


def differing_in(aspect: str, baseline: Mapping[str, bytes] | None, now: Aspects) -> set[str]:
    """The nodes of the live release of which this one aspect has changed."""
    before: Aspects = json.loads(baseline[FILE]) if baseline and FILE in baseline else {}
    comparable = [name for name in before.keys() & now.keys() if aspect in before[name]]
    return {name for name in comparable if before[name][aspect] != now[name].get(aspect)}


def _reasons(before: Aspects, now: Aspects, parents: Edges) -> tuple[dict[str, str], set[str]]:
    """Why each node is built, and the nodes that are built only because a node above them changed."""
    reasons, only_documented, only_for_hooks = {}, {}, {}
    for name in parents:
        if name not in before:
            reasons[name] = "new"
            continue
        differences = _differing(before[name], now[name])
        own = [aspect for aspect in differences if aspect != READ_BY_HOOKS]
        if own == [DOCUMENTATION]:
            only_documented[name] = f"{DOCUMENTATION} changed"
        elif own:
            reasons[name] = f"{', '.join(own)} changed"
        elif differences:
            only_for_hooks[name] = f"{READ_BY_HOOKS} changed"
    children = order.invert(parents)
    downstream = set()
    queue = [(name, name) for name in reasons]
    for name, cause in queue:
        for child in children.get(name, ()):
            if child not in reasons:
                reasons[child] = f"downstream of {cause}"
                downstream.add(child)
                queue.append((child, cause))
    for name, reason in only_documented.items():
        reasons.setdefault(name, reason)
    return reasons or only_for_hooks, downstream


def _everything(parents: Edges, reason: str) -> Changes:
    log.say(f"Taking everything: {reason}")
    return Changes(dict.fromkeys(parents, reason), is_everything=True)


def _differing(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """An aspect that only one side has differs too."""
    if before == after:
        return []
    return [aspect for aspect in {**after, **before} if before.get(aspect) != after.get(aspect)]
