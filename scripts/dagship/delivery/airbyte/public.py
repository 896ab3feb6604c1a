"""Airbyte's public API."""

from typing import Any

from dagship import log
from dagship.delivery.airbyte import meaning, offer
from dagship.delivery.airbyte.api import Api
from dagship.delivery.airbyte.meaning import Json
from dagship.delivery.airbyte.wanted import Wanted
from dagship.errors import BadInput

_PAGE_SIZE = 100
# Both APIs spell these fields alike.
_SAME = ("name", "sourceId", "destinationId", "namespaceFormat", "prefix", "status", "tags")
_SAME_IN_STREAMS = ("cursorField", "primaryKey", "selectedFields", "mappers", "includeFiles", "destinationObjectName")
_TRANSLATED = ("namespaceDefinition", "nonBreakingChangesPreference", "syncCatalog", *meaning.SCHEDULE_KEYS)


class PublicApi(Api):
    catalog = "configurations"

    def workspaces(self) -> list[Json]:
        return self._all("workspaces")

    def connections(self, workspace: str) -> list[Json]:
        return [_as_sent(connection) for connection in self._all("connections", workspaceIds=workspace)]

    def _all(self, route: str, **query: Any) -> list[Json]:
        """`next` can be set on the last page and can name another host, so offsets are counted here."""
        items: list[Json] = []
        while True:
            params = query | {"limit": _PAGE_SIZE, "offset": len(items)}
            page = self.client.json("GET", f"{self.client.public}/{route}", params=params)
            data = page.get("data") or []
            items += data
            is_last_page = len(data) < _PAGE_SIZE and not page.get("next")
            if not data or is_last_page:
                return items

    def translate(self, wanted: Wanted, live: Json | None) -> Json:
        given = wanted.body
        body = {key: given[key] for key in _SAME if key in given}
        if "namespaceDefinition" in given:
            body["namespaceDefinition"] = given["namespaceDefinition"].replace("customformat", "custom_format")
        if preference := given.get("nonBreakingChangesPreference"):
            body["nonBreakingSchemaUpdatesBehavior"] = "disable_connection" if preference == "disable" else preference
        if schedule := meaning.schedule(given):
            body["schedule"] = _schedule(schedule, wanted)
        if "syncCatalog" in given:
            body[self.catalog] = {"streams": [_stream(stream) for stream in given["syncCatalog"]["streams"]]}
        unsupported = [key for key in given if key not in _SAME + _TRANSLATED and given[key]]
        if unsupported:
            message = f"{', '.join(unsupported)} of {wanted.key} has no effect: Airbyte's public API has no such field"
            log.warn(message, wanted.where)
        return body

    def complete(self, wanted: Wanted, body: Json, live: Json | None) -> Json:
        if self.catalog not in body:
            return body
        streams = []
        for stream in body[self.catalog]["streams"]:
            # The listing has no name for some modes, and a stream sent without one is overwritten.
            if "syncMode" not in stream and "cursorField" in stream:
                raise BadInput(f"{stream['name']} needs syncMode and destinationSyncMode", wanted.where, "State them.")
            # The listing has an empty selection where every field is synced, and a request with one is refused.
            streams.append({key: value for key, value in stream.items() if value or key != "selectedFields"})
        ends = {"sourceId": wanted.body["sourceId"], "destinationId": wanted.body["destinationId"]}
        offered = self.client.json("GET", f"{self.client.public}/streams", params=ends)
        BadInput.raise_all(offer.faults(streams, offered, wanted))
        return body | {self.catalog: {"streams": streams}}

    def create(self, body: Json) -> Json:
        reply = self.client.once("POST", f"{self.client.public}/connections", json=body)
        return _as_sent(self.client.service.json(reply))

    def update(self, live: Json, patch: Json) -> None:
        self.client.call("PATCH", f"{self.client.public}/connections/{live['connectionId']}", json=patch)


def _as_sent(connection: Json) -> Json:
    """A reply has the time zone at the end of its cron expression. It is removed, so that it shows as no change."""
    if expression := connection.get("schedule", {}).get("cronExpression"):
        connection["schedule"]["cronExpression"] = expression.removesuffix(" UTC")
    return connection


def _schedule(schedule: Json, wanted: Wanted) -> Json:
    if schedule["scheduleType"] == "manual":
        return schedule
    cron = schedule["scheduleData"].get("cron")
    if cron and cron["cronTimeZone"] == "UTC":
        return {"scheduleType": "cron", "cronExpression": cron["cronExpression"]}
    fix = "Use `scheduleType: manual`, or `cron` with scheduleData.cron in UTC."
    raise BadInput(f"Airbyte's public API cannot set the schedule of {wanted.key}", wanted.where, fix)


def _stream(stream: Json) -> Json:
    config = meaning.stream_config(stream["config"])
    public = {key: stream["stream"][key] for key in ("name", "namespace") if key in stream["stream"]}
    public |= {key: config[key] for key in _SAME_IN_STREAMS if key in config}
    if "syncMode" in config:
        public["syncMode"] = meaning.MODES[config["syncMode"], config["destinationSyncMode"]]
    # The server does not store a cursor or key that the mode has no use for, so it would differ at every deploy.
    if config.get("syncMode") == "full_refresh":
        public.pop("cursorField", None)
        if config["destinationSyncMode"] in ("overwrite", "append"):
            public.pop("primaryKey", None)
    return public
