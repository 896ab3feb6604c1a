"""Finding each wanted connection on the server, and making it so."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dagship import log
from dagship.delivery.airbyte.api import Api
from dagship.delivery.airbyte.changes import Change, Known, with_left
from dagship.delivery.airbyte.client import NO_ROUTE, Client, lacks_route
from dagship.delivery.airbyte.comparison import FIXED, FieldChange, compare
from dagship.delivery.airbyte.configuration import ConfigurationApi
from dagship.delivery.airbyte.drafts import Creation, draft_identity, oldest_first, remove_notes
from dagship.delivery.airbyte.meaning import Json
from dagship.delivery.airbyte.public import PublicApi
from dagship.delivery.airbyte.wanted import Wanted, identity
from dagship.delivery.stores.base import Store
from dagship.errors import BadInput, Refused, Where, some


@dataclass(frozen=True)
class _Step:
    wanted: Wanted
    change: Change
    live: Json | None
    # The request is empty where the live connection is as wanted.
    request: Json
    # These are the drafts that earlier creates left behind, oldest first.
    drafts: list[Json]


class Upsert:
    """The steps that make Airbyte match airbyte.yml. The constructor only reads from Airbyte, and `apply` writes."""

    def __init__(
        self,
        url: str,
        workspace: str | None,
        where: Where,
        wanted: Sequence[Wanted],
        known: Mapping[str, Known],
        *,
        notes: tuple[Store, str],
    ) -> None:
        """`notes` is the store, and the folder in it, where creates are noted while they are under way."""
        self._store, self._notes_folder = notes
        self._api = _connect(url)
        self._workspace = workspace or self._only_workspace(where)
        live = self._live()
        recorded = _recorded_connections(wanted, known, live)
        # A connection that one key holds by its id is not another's to find by name.
        taken = {connection["connectionId"] for connection in recorded.values()}
        self._by_identity: dict[tuple[str, str, str], list[Json]] = {}
        for connection in live:
            if connection["connectionId"] not in taken:
                self._by_identity.setdefault(identity(connection), []).append(connection)
        self._steps = [self._step(item, recorded.get(item.key)) for item in wanted]
        self.changes = with_left([step.change for step in self._steps], known)

    @property
    def writes(self) -> bool:
        return any(step.request for step in self._steps)

    @property
    def ids(self) -> dict[str, str]:
        """The id of each wanted connection that exists already."""
        return {step.wanted.key: step.live["connectionId"] for step in self._steps if step.live}

    def _only_workspace(self, where: Where) -> str:
        workspaces = self._api.workspaces()
        if len(workspaces) != 1:
            names = some(f"{workspace['name']} ({workspace['workspaceId']})" for workspace in workspaces)
            raise BadInput(f"Airbyte has {len(workspaces)} workspaces: {names}", where, "Set workspace_id.")
        return str(workspaces[0]["workspaceId"])

    def _live(self) -> list[Json]:
        """Each connection of the workspace, once. Airbyte marks a deleted one as deprecated."""
        by_id = {connection["connectionId"]: connection for connection in self._api.connections(self._workspace)}
        return [connection for connection in by_id.values() if connection.get("status") != "deprecated"]

    def _by_name(self, wanted: Wanted) -> Json | None:
        matches = self._by_identity.get(wanted.identity, [])
        if len(matches) > 1:
            message = f"{wanted.key} matches several connections: {some(item['connectionId'] for item in matches)}"
            raise Refused(message, wanted.where, "Rename or delete all but one in Airbyte.")
        return matches[0] if matches else None

    def _step(self, wanted: Wanted, recorded: Json | None) -> _Step:
        moved = _moved_ends(recorded, wanted) if recorded else []
        # The recorded connection is of no use if it has another source or destination.
        live = recorded
        if moved or not recorded:
            live = self._by_name(wanted)
        request = self._api.translate(wanted, live)
        fields: list[FieldChange] = []
        if live:
            fields, request = compare(live, request, self._api.catalog, wanted.where)
        if live and request and live.get("status") == "locked":
            raise Refused(f"Airbyte has locked {wanted.key}, and takes no change to it", wanted.where, "See why there.")
        if recorded and moved:
            change = Change(wanted.key, "replace", recorded["connectionId"], moved)
        elif live:
            change = Change(wanted.key, "update" if fields else "unchanged", live["connectionId"], fields)
        else:
            change = Change(wanted.key, "create")
        if request:
            request = self._api.complete(wanted, request, live)
        drafts = oldest_first(self._by_identity.get(draft_identity(wanted), []))
        return _Step(wanted=wanted, change=change, live=live, request=request, drafts=drafts)

    def apply(self, before_each: Callable[[], None]) -> dict[str, str]:
        """Create and update the connections, and return their ids. `before_each` is called before each such request."""
        ids = self.ids
        for step in self._steps:
            if step.live is None:
                ids[step.wanted.key] = self._create(step, before_each)
            elif step.request:
                before_each()
                self._api.update(step.live, step.request)
        remove_notes(self._store, self._notes_folder, (step.wanted for step in self._steps))
        return ids

    def _create(self, step: _Step, before_each: Callable[[], None]) -> str:
        """Make a draft unless there is one, then give it its name and start it."""
        wanted = step.wanted
        if step.drafts:
            draft = step.drafts[0]
        else:
            creation = Creation(self._api, wanted, store=self._store, folder=self._notes_folder, live=self._live)
            draft = creation.draft(step.request, before_each)
        # An earlier run may have made the draft from other settings.
        body = {"status": "active"} | self._api.translate(wanted, draft)
        _, patch = compare(draft, body, self._api.catalog, wanted.where)
        before_each()
        self._api.update(draft, self._api.complete(wanted, patch, draft))
        return str(draft["connectionId"])

    def warn_of_spare_drafts(self) -> None:
        for step in self._steps:
            # Where the connection does not exist yet, the oldest draft becomes it.
            spare_drafts = step.drafts if step.live else step.drafts[1:]
            for draft in spare_drafts:
                log.warn(
                    f"a request to create {step.wanted.key} landed late, and left the draft {draft['connectionId']}",
                    fix="Nothing uses it. Delete it in Airbyte.",
                )


def _connect(url: str) -> Api:
    """The public API if the server has it, else the Configuration API."""
    client = Client(url)
    probe = client.call("GET", f"{client.public}/workspaces", also=NO_ROUTE, params={"limit": 1})
    if lacks_route(probe):
        return ConfigurationApi(client)
    return PublicApi(client)


def _recorded_connections(wanted: Sequence[Wanted], known: Mapping[str, Known], live: list[Json]) -> dict[str, Json]:
    """For each wanted key, the live connection whose id an earlier deploy recorded, if it still exists."""
    by_id = {connection["connectionId"]: connection for connection in live}
    recorded = {}
    for item in wanted:
        if item.key in known and known[item.key].id in by_id:
            recorded[item.key] = by_id[known[item.key].id]
    return recorded


def _moved_ends(live: Json, wanted: Wanted) -> list[FieldChange]:
    """The changes of source and destination. Their ids are UUIDs, so capitals make no difference."""
    moved = []
    for key in FIXED:
        if live[key].lower() != wanted.body[key].lower():
            moved.append(FieldChange(key, live[key], wanted.body[key]))
    return moved
