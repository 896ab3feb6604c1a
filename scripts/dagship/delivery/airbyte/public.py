"""Airbyte's public API."""

from typing import Any

from dagship import log
from dagship.delivery.airbyte.api import Api
from dagship.delivery.airbyte.wanted import Json, Wanted
from dagship.errors import BadInput

_PAGE = 100
_SAME = ("name", "sourceId", "destinationId", "namespaceFormat", "prefix", "status", "tags")
_SAME_IN_STREAMS = ("cursorField", "primaryKey", "selectedFields", "mappers", "includeFiles", "destinationObjectName")
_TRANSLATED = (
    "namespaceDefinition",
    "nonBreakingChangesPreference",
    "syncCatalog",
    "schedule",
    "scheduleType",
    "scheduleData",
)
_MODES = {
    ("full_refresh", "overwrite"): "full_refresh_overwrite",
    ("full_refresh", "append"): "full_refresh_append",
    ("full_refresh", "overwrite_dedup"): "full_refresh_overwrite_deduped",
    ("full_refresh", "update"): "full_refresh_update",
    ("full_refresh", "soft_delete"): "full_refresh_soft_delete",
    ("incremental", "append"): "incremental_append",
    ("incremental", "append_dedup"): "incremental_deduped_history",
    ("incremental", "update"): "incremental_update",
    ("incremental", "soft_delete"): "incremental_soft_delete",
}


class PublicApi(Api):
    catalog = "configurations"

    def workspaces(self) -> list[Json]:
        return self._all("workspaces")

    def connections(self, workspace: str) -> list[Json]:
        found = self._all("connections", workspaceIds=workspace)
        for connection in found:
            if expression := connection.get("schedule", {}).get("cronExpression"):
                connection["schedule"]["cronExpression"] = expression.removesuffix(" UTC")
        return found

    def _all(self, route: str, **query: Any) -> list[Json]:
        """`next` can be set on the last page and can name another host, so offsets are counted here."""
        found: list[Json] = []
        while True:
            page = self.client.json(
                "GET", f"{self.client.public}/{route}", params=query | {"limit": _PAGE, "offset": len(found)}
            )
            data = page.get("data") or []
            found += data
            if not data or (len(data) < _PAGE and not page.get("next")):
                return found

    def translate(self, wanted: Wanted, live: Json | None) -> Json:
        given = wanted.body
        body = {key: given[key] for key in _SAME if key in given}
        if "namespaceDefinition" in given:
            body["namespaceDefinition"] = given["namespaceDefinition"].replace("customformat", "custom_format")
        if preference := given.get("nonBreakingChangesPreference"):
            body["nonBreakingSchemaUpdatesBehavior"] = "disable_connection" if preference == "disable" else preference
        if given.keys() & {"schedule", "scheduleType", "scheduleData"}:
            body["schedule"] = _schedule(wanted)
        if "syncCatalog" in given:
            body[self.catalog] = {"streams": [_stream(stream, wanted) for stream in given["syncCatalog"]["streams"]]}
        if left := [key for key in given if key not in _SAME + _TRANSLATED and given[key]]:
            log.warn(
                f"{', '.join(left)} of {wanted.key} has no effect: Airbyte's public API has no such field", wanted.where
            )
        return body

    def complete(self, wanted: Wanted, body: Json) -> Json:
        for stream in body.get(self.catalog, {}).get("streams", ()):
            # The listing has no name for some modes, and a stream sent without one is overwritten.
            if "syncMode" not in stream and "cursorField" in stream:
                raise BadInput(f"{stream['name']} needs syncMode and destinationSyncMode", wanted.where, "State them.")
        return body

    def create(self, body: Json) -> str:
        return str(
            self.client.service.json(self.client.once("POST", f"{self.client.public}/connections", json=body))[
                "connectionId"
            ]
        )

    def update(self, live: Json, patch: Json) -> None:
        self.client.call("PATCH", f"{self.client.public}/connections/{live['connectionId']}", json=patch)


def _schedule(wanted: Wanted) -> Json:
    cron = (wanted.body.get("scheduleData") or {}).get("cron") or {}
    if wanted.body.get("scheduleType") == "manual":
        return {"scheduleType": "manual"}
    if cron.get("cronExpression") and cron.get("cronTimeZone", "UTC") in ("UTC", "Etc/UTC"):
        return {"scheduleType": "cron", "cronExpression": cron["cronExpression"]}
    fix = "Use `scheduleType: manual`, or `cron` with scheduleData.cron in UTC."
    raise BadInput(f"Airbyte's public API cannot set the schedule of {wanted.key}", wanted.where, fix)


def _stream(stream: Json, wanted: Wanted) -> Json:
    config = stream["config"]
    found = {key: stream["stream"][key] for key in ("name", "namespace") if key in stream["stream"]}
    found |= {key: config[key] for key in _SAME_IN_STREAMS if key in config}
    if config.get("fieldSelectionEnabled") is False:
        found["selectedFields"] = []
    if "syncMode" in config:
        if (modes := (config["syncMode"], config["destinationSyncMode"])) not in _MODES:
            raise BadInput(
                f"Airbyte has no sync mode {' with '.join(modes)}, which {found['name']} asks for", wanted.where
            )
        found["syncMode"] = _MODES[modes]
    return found
