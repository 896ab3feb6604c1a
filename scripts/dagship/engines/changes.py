"""Which nodes a review has to build, and why."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from dagship import log, order
from dagship.order import Edges

# By node, a hash for each aspect of it, such as its SQL. The node "" stands for the whole project.
Aspects = Mapping[str, Mapping[str, str]]
FILE = "aspects.json"
_MOST_SHOWN = 50


@dataclass(frozen=True)
class Changes:
    reasons: dict[str, str]
    is_everything: bool


def since(baseline: Mapping[str, bytes] | None, now: Aspects, parents: Edges) -> Changes:
    if not baseline or FILE not in baseline:
        return _everything(parents, "there is no release to compare with")
    before: Aspects = json.loads(baseline[FILE])
    if whole := _differing(before.get("", {}), now[""]):
        return _everything(parents, f"{whole} changed")
    reasons = {}
    children = order.invert(parents)
    for name in parents:
        if name not in before:
            reasons[name] = "new"
        elif aspects := _differing(before[name], now[name]):
            reasons[name] = f"{aspects} changed"
    queue = [(name, name) for name in reasons]
    for name, cause in queue:
        for child in children.get(name, ()):
            if child not in reasons:
                reasons[child] = f"downstream of {cause}"
                queue.append((child, cause))
    for name, reason in list(reasons.items())[:_MOST_SHOWN]:
        log.say(f"  {name}: {reason}")
    if len(reasons) > _MOST_SHOWN:
        log.say(f"  and {len(reasons) - _MOST_SHOWN:,} more, listed in reports/")
    return Changes(reasons, is_everything=False)


def _everything(parents: Edges, reason: str) -> Changes:
    log.say(f"Taking everything: {reason}")
    return Changes(dict.fromkeys(parents, reason), is_everything=True)


def _differing(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    return ", ".join(key for key in after if before.get(key) != after[key])
