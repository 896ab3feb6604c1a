"""A review's baseline: the engine's snapshot of the live release, and those of releases whose tables may still be live."""

from collections.abc import Mapping

Snapshot = Mapping[str, bytes]
_EARLIER = "earlier"


def joined(live: Snapshot, earlier: Mapping[int, Snapshot]) -> dict[str, bytes]:
    """Each earlier snapshot lies in a folder of the live one."""
    baseline = dict(live)
    for release, snapshot in earlier.items():
        for name, data in snapshot.items():
            baseline[f"{_EARLIER}/{release}/{name}"] = data
    return baseline


def earlier_releases(baseline: Snapshot) -> dict[int, dict[str, bytes]]:
    snapshots: dict[int, dict[str, bytes]] = {}
    for path, data in baseline.items():
        if path.startswith(f"{_EARLIER}/"):
            _, release, name = path.split("/", 2)
            snapshots.setdefault(int(release), {})[name] = data
    return snapshots
