"""Airbyte's Configuration API, for servers without the public one. Never `web_backend`, which can reset data."""

from typing import Any

from dagship.delivery.airbyte.api import Api
from dagship.delivery.airbyte.comparison import matching, overlay, stream_label
from dagship.delivery.airbyte.wanted import Json, Wanted
from dagship.errors import BadInput

_DEFAULT_MODES = {"syncMode": "full_refresh", "destinationSyncMode": "overwrite"}


class ConfigurationApi(Api):
    catalog = "syncCatalog"

    def _post(self, route: str, **body: Any) -> Any:
        return self.client.json("POST", f"{self.client.configuration}/{route}", json=body)

    def workspaces(self) -> list[Json]:
        return list(self._post("workspaces/list")["workspaces"])

    def connections(self, workspace: str) -> list[Json]:
        return list(self._post("connections/list", workspaceId=workspace)["connections"])

    def translate(self, wanted: Wanted, live: Json | None) -> Json:
        body = dict(wanted.body)
        if legacy := body.pop("schedule", None):
            body = {"scheduleType": "basic", "scheduleData": {"basicSchedule": legacy}} | body
        if self.catalog in body:
            # The server keeps only streams marked as selected, and never stores aliasName.
            streams = [
                stream
                | {
                    "config": {
                        key: value for key, value in stream["config"].items() if key not in ("aliasName", "suggested")
                    }
                    | {"selected": True}
                }
                for stream in body[self.catalog]["streams"]
            ]
            body[self.catalog] = {"streams": streams}
        # The public API's defaults, so that one file means one connection on either API.
        return body if live else {"status": "active", "namespaceDefinition": "destination"} | body

    def complete(self, wanted: Wanted, body: Json) -> Json:
        if "scheduleData" in body:
            body = {"scheduleType": wanted.body.get("scheduleType", "basic")} | body
        if self.catalog not in body:
            return body
        streams = [overlay({"config": _DEFAULT_MODES}, stream) for stream in body[self.catalog]["streams"]]
        if bare := [stream for stream in streams if "jsonSchema" not in stream["stream"]]:
            known = (self._post("sources/discover_schema", sourceId=wanted.body["sourceId"]).get("catalog") or {}).get(
                "streams", []
            )
            for stream in bare:
                if (found := matching(stream, known, wanted.where)) is None:
                    raise BadInput(f"the source of {wanted.key} has no stream {stream_label(stream)}", wanted.where)
                stream["stream"] = found["stream"] | stream["stream"]
        return body | {self.catalog: {"streams": streams}}

    def create(self, body: Json) -> str:
        reply = self.client.once("POST", f"{self.client.configuration}/connections/create", json=body)
        return str(self.client.service.json(reply)["connectionId"])

    def update(self, live: Json, patch: Json) -> None:
        self._post("connections/update", connectionId=live["connectionId"], **patch)
