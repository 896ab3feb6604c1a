"""One form for each setting that airbyte.yml can spell in several ways, so that both APIs do the same with it."""

from typing import Any

Json = dict[str, Any]

SCHEDULE_KEYS = ("schedule", "scheduleType", "scheduleData")
# Each pair of syncMode and destinationSyncMode that exists, and the public API's name for it.
MODES = {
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
# The values of destinationSyncMode that tell rows apart by their primary key.
KEYED_MODES = ("append_dedup", "overwrite_dedup", "update")


def schedule(connection: Json) -> Json:
    """`scheduleType` with only the `scheduleData` of that type, or nothing where the file states no schedule."""
    if not connection.keys() & SCHEDULE_KEYS:
        return {}
    data = connection.get("scheduleData") or {}
    kind = connection.get("scheduleType")
    if not kind:
        kind = "cron" if "cron" in data else "basic"
    interval = data.get("basicSchedule") or connection.get("schedule")
    if kind == "basic" and interval:
        return {"scheduleType": kind, "scheduleData": {"basicSchedule": interval}}
    if kind == "cron" and "cron" in data:
        zone = data["cron"].get("cronTimeZone", "UTC")
        cron = {
            "cronExpression": data["cron"]["cronExpression"].strip().removesuffix(" UTC"),
            "cronTimeZone": "UTC" if zone == "Etc/UTC" else zone,
        }
        return {"scheduleType": kind, "scheduleData": {"cron": cron}}
    return {"scheduleType": kind}


def stream_config(given: Json) -> Json:
    """An empty cursor or key leaves the choice to the source, and an empty selection means every field."""
    config = {key: value for key, value in given.items() if value or key not in ("cursorField", "primaryKey")}
    if config.get("fieldSelectionEnabled") is False:
        config["selectedFields"] = []
    if "selectedFields" in config:
        config["fieldSelectionEnabled"] = bool(config["selectedFields"])
    return config


def selected_fields(config: Json) -> list[str]:
    """The names of the fields that a stream selects. The list is empty where every field is synced."""
    return [field["fieldPath"][0] for field in config.get("selectedFields") or ()]
