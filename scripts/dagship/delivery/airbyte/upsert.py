"""Finding each wanted connection on the server, and making it so."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dagship import http
from dagship.delivery.airbyte.api import Api
from dagship.delivery.airbyte.changes import Change, Known, with_left
from dagship.delivery.airbyte.client import NO_ROUTE, Client, lacks_route
from dagship.delivery.airbyte.comparison import FIXED, FieldChange, compare
from dagship.delivery.airbyte.configuration import ConfigurationApi
from dagship.delivery.airbyte.public import PublicApi
from dagship.delivery.airbyte.wanted import Json, Wanted, identity
from dagship.errors import BadInput, Refused, Where, some


@dataclass(frozen=True)
class _Step:
    wanted: Wanted
    change: Change
    live: Json | None
    request: Json


class Upsert:
    """Making one only reads; `apply` writes."""

    def __init__(
        self, url: str, workspace: str | None, where: Where, wanted: Sequence[Wanted], known: Mapping[str, Known]
    ) -> None:
        client = Client(url)
        probe = client.call("GET", f"{client.public}/workspaces", also=NO_ROUTE, params={"limit": 1})
        self._api: Api = ConfigurationApi(client) if lacks_route(probe) else PublicApi(client)
        self._workspace = workspace or self._only_workspace(where)
        live = self._live()
        by_id = {connection["connectionId"]: connection for connection in live}
        recorded = {
            item.key: by_id[known[item.key].id] for item in wanted if item.key in known and known[item.key].id in by_id
        }
        # A connection that one key holds by its id is not another's to find by name.
        self._taken = {connection["connectionId"] for connection in recorded.values()}
        by_identity: dict[tuple[str, str, str], list[Json]] = {}
        for connection in live:
            by_identity.setdefault(identity(connection), []).append(connection)
        self._steps = [self._step(item, recorded.get(item.key), by_identity.get(item.identity, [])) for item in wanted]
        self.changes = with_left([step.change for step in self._steps], known)

    @property
    def writes(self) -> bool:
        return any(step.request for step in self._steps)

    @property
    def ids(self) -> dict[str, str]:
        """Of the connections that exist already."""
        return {step.wanted.key: step.live["connectionId"] for step in self._steps if step.live}

    def _only_workspace(self, where: Where) -> str:
        found = self._api.workspaces()
        if len(found) != 1:
            names = some(f"{workspace['name']} ({workspace['workspaceId']})" for workspace in found)
            raise BadInput(f"Airbyte has {len(found)} workspaces: {names}", where, "Set workspace_id.")
        return str(found[0]["workspaceId"])

    def _live(self) -> list[Json]:
        found = {connection["connectionId"]: connection for connection in self._api.connections(self._workspace)}
        return [connection for connection in found.values() if connection.get("status") != "deprecated"]

    def _by_name(self, wanted: Wanted, live: list[Json]) -> Json | None:
        found = [item for item in live if identity(item) == wanted.identity and item["connectionId"] not in self._taken]
        if len(found) > 1:
            message = f"{wanted.key} matches several connections: {some(item['connectionId'] for item in found)}"
            raise Refused(message, wanted.where, "Rename or delete all but one in Airbyte.")
        return found[0] if found else None

    def _step(self, wanted: Wanted, recorded: Json | None, namesakes: list[Json]) -> _Step:
        moved = [
            FieldChange(key, recorded[key], wanted.body[key])
            for key in FIXED
            if recorded and recorded[key].lower() != wanted.body[key].lower()
        ]
        live = recorded if recorded and not moved else self._by_name(wanted, namesakes)
        body = self._api.translate(wanted, live)
        fields, request = compare(live, body, self._api.catalog, wanted.where) if live else ([], body)
        if recorded and moved:
            change = Change(wanted.key, "replace", recorded["connectionId"], moved)
        elif live:
            change = Change(wanted.key, "update" if fields else "unchanged", live["connectionId"], fields)
        else:
            change = Change(wanted.key, "create")
        return _Step(wanted, change, live, request and self._api.complete(wanted, request))

    def apply(self, before_each: Callable[[], None]) -> dict[str, str]:
        ids = self.ids
        for step in self._steps:
            if step.request:
                before_each()
                if step.live:
                    self._api.update(step.live, step.request)
                else:
                    ids[step.wanted.key] = self._create(step)
        return ids

    def _create(self, step: _Step) -> str:
        attempts = 0

        def attempt() -> str:
            nonlocal attempts
            attempts += 1
            # An earlier attempt may have arrived though its reply did not.
            if attempts > 1 and (found := self._by_name(step.wanted, self._live())):
                return str(found["connectionId"])
            return self._api.create(step.request)

        return http.retrying(attempt, first_wait=1)
