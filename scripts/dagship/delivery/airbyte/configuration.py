"""Airbyte's Configuration API, for servers without the public one.

Its `web_backend` routes are never used, because they can reset data.
"""

from typing import Any

from dagship.delivery.airbyte import meaning
from dagship.delivery.airbyte.api import Api
from dagship.delivery.airbyte.client import Client
from dagship.delivery.airbyte.comparison import matching, overlay, stream_label
from dagship.delivery.airbyte.meaning import Json
from dagship.delivery.airbyte.wanted import Wanted
from dagship.errors import BadInput, ServiceFailed, some

_DEFAULT_MODES = {"syncMode": "full_refresh", "destinationSyncMode": "overwrite"}


class ConfigurationApi(Api):
    catalog = "syncCatalog"

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        # The streams that each source offers, by its id.
        self._offered: dict[str, list[Json]] = {}

    def _post(self, route: str, **body: Any) -> Any:
        return self.client.json("POST", f"{self.client.configuration}/{route}", json=body)

    def workspaces(self) -> list[Json]:
        return list(self._post("workspaces/list")["workspaces"])

    def connections(self, workspace: str) -> list[Json]:
        return list(self._post("connections/list", workspaceId=workspace)["connections"])

    def translate(self, wanted: Wanted, live: Json | None) -> Json:
        body = {key: value for key, value in wanted.body.items() if key not in meaning.SCHEDULE_KEYS}
        body |= meaning.schedule(wanted.body)
        if self.catalog in body:
            streams = []
            for stream in body[self.catalog]["streams"]:
                streams.append(_as_stored(stream, _live_stream(stream, live, wanted)))
            body[self.catalog] = {"streams": streams}
        if live:
            return body
        # A new connection gets the public API's default, so that one file means the same on either API.
        return {"namespaceDefinition": "destination"} | body

    def complete(self, wanted: Wanted, body: Json, live: Json | None) -> Json:
        if body.keys() & meaning.SCHEDULE_KEYS:
            # The server takes the type and the data only together.
            body = body | meaning.schedule(wanted.body)
        if self.catalog not in body:
            return body
        streams = []
        for given, merged in zip(wanted.body[self.catalog]["streams"], body[self.catalog]["streams"], strict=True):
            stream = overlay({"config": _DEFAULT_MODES}, merged)
            if "jsonSchema" not in given["stream"] and _needs_schema(stream, _live_stream(given, live, wanted)):
                stream["stream"] = stream["stream"] | self._discovered(stream, wanted) | given["stream"]
            streams.append(_completed(stream, wanted))
        return body | {self.catalog: {"streams": streams}}

    def _discovered(self, stream: Json, wanted: Wanted) -> Json:
        """The source's own description of a stream. Each source is asked only once."""
        source = wanted.body["sourceId"]
        if source not in self._offered:
            catalog = self._post("sources/discover_schema", sourceId=source).get("catalog")
            if catalog is None:
                raise ServiceFailed(
                    f"Airbyte could not read the schema of the source of {wanted.key}",
                    fix="Test the source in Airbyte.",
                )
            self._offered[source] = catalog["streams"]
        offered = matching(stream, self._offered[source], wanted.where)
        if offered is None:
            raise BadInput(f"the source of {wanted.key} has no stream {stream_label(stream)}", wanted.where)
        return dict(offered["stream"])

    def create(self, body: Json) -> Json:
        reply = self.client.once("POST", f"{self.client.configuration}/connections/create", json=body)
        return dict(self.client.service.json(reply))

    def update(self, live: Json, patch: Json) -> None:
        self._post("connections/update", connectionId=live["connectionId"], **patch)


def _live_stream(stream: Json, live: Json | None, wanted: Wanted) -> Json | None:
    if not live:
        return None
    return matching(stream, live["syncCatalog"]["streams"], wanted.where)


def _as_stored(given: Json, live: Json | None) -> Json:
    """A stream as the server would store it: selected, without aliasName, and with only the selected fields' schema."""
    config = meaning.stream_config(given["config"])
    config = {key: value for key, value in config.items() if key not in ("aliasName", "suggested")} | {"selected": True}
    described = given["stream"]
    live_config = live["config"] if live else {}
    selected = meaning.selected_fields(live_config | config)
    schema = described.get("jsonSchema") or {}
    if selected and "properties" in schema:
        properties = {name: field for name, field in schema["properties"].items() if name in selected}
        described = described | {"jsonSchema": schema | {"properties": properties}}
    return {"stream": described, "config": config}


def _needs_schema(stream: Json, live: Json | None) -> bool:
    """The stored schema lacks the fields that were not selected, so a new selection needs the source's."""
    if live is None:
        return True
    return set(meaning.selected_fields(stream["config"])) != set(meaning.selected_fields(live["config"]))


def _completed(stream: Json, wanted: Wanted) -> Json:
    described = stream["stream"]
    config = dict(stream["config"])
    # hashedFields repeats the hashing mappers, and would bring them back after the file has removed them.
    if "mappers" in config:
        config.pop("hashedFields", None)
    # The public API falls back on the source's cursor and key. This one stores none, and the sync then fails.
    if config["syncMode"] == "incremental" and not config.get("cursorField"):
        config["cursorField"] = described.get("defaultCursorField", [])
    if config["destinationSyncMode"] in meaning.KEYED_MODES and not config.get("primaryKey"):
        config["primaryKey"] = described.get("sourceDefinedPrimaryKey", [])
    # The server would silently drop a selected field that the stream does not have.
    unknown = set(meaning.selected_fields(config)) - described["jsonSchema"].get("properties", {}).keys()
    if unknown:
        raise BadInput(f"the stream {stream_label(stream)} has no field {some(unknown)}", wanted.where)
    return {"stream": described, "config": config}
