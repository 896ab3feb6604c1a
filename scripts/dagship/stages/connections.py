"""Upsert the Airbyte connections and record their ids."""

from collections import Counter

from dagship import log
from dagship.delivery.airbyte.changes import Known
from dagship.delivery.releases import apply, guards
from dagship.errors import Refused
from dagship.project import Project, connection_ids, connections, uncommitted
from dagship.readers import ingestion
from dagship.stages.outcome import Outcome, skipped

_PAST_TENSE = {"create": "created", "update": "updated", "replace": "replaced", "left": "left alone"}


def run(project: Project, *, replace: bool = False, allow_dirty: bool = False) -> Outcome:
    if reason := connections.why_not(project):
        return skipped(reason)
    project.refuse_unreviewed("change Airbyte")
    ingestion.read(project.settings)
    if not allow_dirty:
        Refused.raise_all(uncommitted.against_deploying(project))
    site = project.site
    if site:
        state = site.state()
        Refused.raise_all(guards.another_repository(site, state.record))
        known = state.connections
    else:
        recorded = connection_ids.recorded(project, even_if_edited=True)
        known = {key: Known(connection_id, {}) for key, connection_id in recorded.items()}
    upsert = connections.look(project, known)
    if not replace:
        Refused.raise_all(connections.replacements(project, upsert.changes))
    ids = upsert.ids
    if site is None:
        # Without a release record there is no lock to hold.
        ids = upsert.apply(lambda: None)
    elif upsert.writes or not connections.as_known(project, ids).items() <= known.items():
        with site.locked() as require_lock:
            # A deploy may have changed the connections before the lock was ours.
            state = site.state()
            upsert = connections.look(project, state.connections)
            ids = upsert.apply(require_lock)
            apply.note_pending(site, state, {}, connections.as_known(project, ids))
    connection_ids.record(project, ids)
    connections.report(upsert.changes)
    for key, connection_id in ids.items():
        log.say(f"{key}={connection_id}")
    tally = Counter(_PAST_TENSE.get(change.action, change.action) for change in upsert.changes)
    return Outcome(", ".join(f"{number} {action}" for action, number in tally.items()))
