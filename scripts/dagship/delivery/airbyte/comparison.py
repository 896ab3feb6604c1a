"""A live connection compared with a wanted one, in the terms of either API."""

import json
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from dagship.delivery.airbyte.meaning import Json
from dagship.errors import BadInput, Where, some

# An update cannot change these fields, so a change to either takes a new connection.
FIXED = ("sourceId", "destinationId")


class FieldChange(Struct, frozen=True):
    field: str
    before: Any
    after: Any


def differences(before: Any, after: Any, path: str) -> Iterator[FieldChange]:
    """Only fields that `after` states count."""
    if isinstance(after, dict) and isinstance(before, dict):
        for key, value in after.items():
            yield from differences(before.get(key), value, f"{path}.{key}".lstrip("."))
    elif path.endswith(("selectedFields", "tags")) and _unordered(before) == _unordered(after):
        return
    elif isinstance(after, list) and isinstance(before, list) and len(before) == len(after):
        if any(next(differences(old, new, path), None) for old, new in zip(before, after, strict=True)):
            yield FieldChange(path, before, after)
    elif before is None and after in ("", [], False):
        # An empty value means the same as a missing one.
        return
    elif before != after:
        yield FieldChange(path, before, after)


def _unordered(items: Any) -> list[str]:
    return sorted(json.dumps(item, sort_keys=True) for item in items or ())


def overlay(before: Json, after: Json) -> Json:
    """`after` laid over `before`. Where both have a mapping under one key the two are merged, but no deeper."""
    merged = dict(before)
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            merged[key] = before[key] | value
        else:
            merged[key] = value
    return merged


def _described(stream: Json) -> Json:
    """The part of a stream that has its name: `stream` in the Configuration API, and the whole in the public one."""
    described: Json = stream.get("stream", stream)
    return described


def qualified_name(namespace: str | None, name: str) -> str:
    return ".".join(part for part in (namespace, name) if part)


def stream_label(stream: Json) -> str:
    described = _described(stream)
    return qualified_name(described.get("namespace"), described["name"])


def matching(stream: Json, candidates: list[Json], where: Where) -> Json | None:
    """The one candidate with the stream's name, and with its namespace where the file gives one."""
    ours = _described(stream)
    matches = [other for other in candidates if _described(other)["name"] == ours["name"]]
    if "namespace" in ours:
        matches = [other for other in matches if _described(other).get("namespace") == ours["namespace"]]
    if len(matches) > 1:
        message = f"the stream {ours['name']} could be {some(map(stream_label, matches))}"
        raise BadInput(message, where, "Give its namespace.")
    return matches[0] if matches else None


def compare(live: Json, wanted: Json, catalog: str, where: Where) -> tuple[list[FieldChange], Json]:
    """What differs, and the patch for it. `catalog` is the field that holds the streams."""
    changes: list[FieldChange] = []
    patch = {}
    for key, value in wanted.items():
        if key == catalog or key in FIXED:
            continue
        field_changes = list(differences(live.get(key), value, key))
        if field_changes:
            changes += field_changes
            patch[key] = value
    if catalog in wanted:
        stream_changes, streams = _compare_streams(_synced_streams(live, catalog), wanted[catalog]["streams"], where)
        if stream_changes:
            changes += stream_changes
            patch[catalog] = {"streams": streams}
    return changes, patch


def _synced_streams(connection: Json, catalog: str) -> list[Json]:
    streams = (connection.get(catalog) or {}).get("streams") or ()
    return [stream for stream in streams if stream.get("config", {}).get("selected", True)]


def _compare_streams(live: list[Json], wanted: list[Json], where: Where) -> tuple[list[FieldChange], list[Json]]:
    """What differs, and the streams to send. A catalog is replaced whole, so each stream's live settings are resent."""
    by_name: dict[str, list[Json]] = {}
    for stream in live:
        by_name.setdefault(_described(stream)["name"], []).append(stream)
    changes: list[FieldChange] = []
    merged = []
    kept = set()
    for stream in wanted:
        old = matching(stream, by_name.get(_described(stream)["name"], []), where)
        merged.append(overlay(old or {}, stream))
        path = f"streams.{stream_label(stream)}"
        if old:
            kept.add(id(old))
            changes += differences(old, stream, path)
        else:
            changes.append(FieldChange(path, before=None, after="synced"))
    for stream in live:
        if id(stream) not in kept:
            changes.append(FieldChange(f"streams.{stream_label(stream)}", before="synced", after=None))
    return changes, merged
