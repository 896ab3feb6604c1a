"""The releases that a review is compared with."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

from dagship import log
from dagship.config.airflow import Airflow, DagSettings
from dagship.delivery.releases.record import Record, Release, UnusableArchive
from dagship.engines import baseline
from dagship.graph import schedules
from dagship.project import Project


@dataclass(frozen=True)
class Baseline:
    record: Record
    # The engine's graph of the live release, and of the releases whose tables may still be live.
    snapshots: dict[str, bytes]


def read(project: Project) -> Baseline | None:
    """A rehearsal's release was never built, so it is no baseline."""
    if project.is_rehearsal or project.site is None:
        return None
    state = project.site.state()
    if state.record is None or state.record.release.is_rehearsal:
        return None
    try:
        live = project.site.archive(state, state.record.release, "engine").engine
    except UnusableArchive as error:
        log.warn(f"{error}, so the review builds everything", fix="The next deploy replaces it.")
        # There are live tables all the same, and an empty snapshot matches no node.
        return Baseline(state.record, {})
    earlier = {}
    for release in maybe_still_built(state.record, project.settings.airflow, datetime.now(UTC)):
        try:
            earlier[release.id] = project.site.archive(state, release, "engine").engine
        except UnusableArchive:
            # Nothing is known of what it built, so every node differs from it.
            earlier[release.id] = {"unknown": b""}
    return Baseline(state.record, baseline.joined(live, earlier))


def maybe_still_built(record: Record, airflow: Airflow, now: datetime) -> list[Release]:
    """The other releases whose tables may be live, newest first: those replaced since the last run that must be over."""
    releases = sorted((release for release in record.releases if not release.is_rehearsal), key=lambda each: each.id)
    if len(releases) < 2:
        return []
    since = _start_of_last_whole_run(airflow, now)
    ids: set[int | None] = {release.id for release in releases if release.id > record.live}
    for before, release in pairwise(releases):
        if since is None or datetime.fromisoformat(release.deployed_at) >= since:
            ids |= {before.id, release.previous}
    # Of several releases with one version of the project, the newest stands for them all.
    seen = {record.release.engine}
    differing = []
    for release in reversed(releases):
        if release.id in ids and release.engine not in seen:
            seen.add(release.engine)
            differing.append(release)
    return differing


def _start_of_last_whole_run(airflow: Airflow, now: datetime) -> datetime | None:
    """When the slowest DAG was due last but one, since its last run may be under way. None if one has no schedule."""
    shared = airflow.dag or DagSettings()
    dags: list[DagSettings] = [*airflow.dags] or [shared]
    starts = []
    for dag in dags:
        own_keys = dag.model_fields_set
        cadence = dag.schedule if "schedule" in own_keys else shared.schedule
        zone = dag.timezone if "timezone" in own_keys else shared.timezone
        start = schedules.of(cadence, zone, now).last_whole_run(now)
        if start is None:
            return None
        starts.append(start)
    return min(starts)
