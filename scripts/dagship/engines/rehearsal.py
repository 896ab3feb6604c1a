"""What every engine needs in order to rehearse production's next run: which live tables to trust, and the verdict."""

from collections.abc import Collection
from dataclasses import replace

from dagship import log
from dagship.engines import baseline, changes
from dagship.errors import Where, some
from dagship.order import Edges
from dagship.results import Result

NO_LIVE_TABLE = "it has no live table yet"


def not_run_yet(
    live: baseline.Snapshot, now: changes.Aspects, parents: Edges, unchanged: Collection[str]
) -> dict[str, str]:
    """Those of `unchanged` whose tables may still be those of an earlier release, which built them differently."""
    reasons: dict[str, str] = {}
    for release, snapshot in baseline.earlier_releases(live).items():
        if undecided := set(unchanged) - reasons.keys():
            log.say(f"The live tables may still be those of release {release}. Compared with that one:")
            differing = undecided & changes.since(snapshot, now, parents).reasons.keys()
            reasons |= dict.fromkeys(sorted(differing), f"its live table may still be that of release {release}")
    return reasons


def verdict(
    on_clones: Result,
    from_nothing: Result | None,
    cloned: Collection[str],
    *,
    had_all_rows: bool = False,
    can_refresh: bool = True,
) -> Result:
    """One result from a node's two builds. `cloned` names the clones among the node and those above it.

    Only clones that had all their rows can prove that the next run passes where a build from nothing fails.
    """
    if from_nothing is None:
        return on_clones
    if from_nothing.status == "failed" and on_clones.status in ("passed", "warned") and had_all_rows:
        finding = "production's next run would pass, but it cannot be built from nothing, so a full refresh would fail"
        return warned(from_nothing, finding)
    if from_nothing.status == "failed" and on_clones.status not in ("failed", "unchecked"):
        message = f"it cannot be built from nothing, as in a full refresh: {from_nothing.message}"
        return replace(from_nothing, message=message)
    if from_nothing.status in ("passed", "warned") and on_clones.status == "failed" and cloned:
        finding = f"it works only after a full refresh of {some(cloned)}, so production's next run would fail"
        if not can_refresh:
            finding += ". dbt never refreshes a snapshot, so migrate its live table first"
        return replace(on_clones, message=f"{finding}: {on_clones.message}")
    return on_clones


def warned(failure: Result, finding: str) -> Result:
    """A failure that production's next run would not have. It is logged as a warning too."""
    result = replace(failure, status="warned", message=f"{finding}: {failure.message}")
    log.warn(f"{result.name}: {result.message}", result.where)
    return result


def not_rehearsed(name: str, where: Where, reason: str) -> Result:
    """The result of a node whose next run could not be tried on its live table. It is logged as a warning too."""
    result = Result(f"{name} on its live table", "unchecked", where, reason)
    log.warn(f"not checked: {result.name}: {reason}", where)
    return result
