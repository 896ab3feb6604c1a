"""The streams of a request to the public API, checked against what the source offers.

The server would refuse a wrong stream only during the deploy. This check makes the plan fail instead.
"""

from collections.abc import Iterator

from dagship.delivery.airbyte import meaning
from dagship.delivery.airbyte.comparison import qualified_name, stream_label
from dagship.delivery.airbyte.meaning import Json
from dagship.delivery.airbyte.wanted import Wanted
from dagship.errors import Problem, nearest, some

_NEED_A_KEY = {name for (_, destination), name in meaning.MODES.items() if destination in meaning.KEYED_MODES}


def faults(streams: list[Json], offered: list[Json], wanted: Wanted) -> Iterator[Problem]:
    by_name: dict[str, list[Json]] = {}
    for properties in offered:
        by_name.setdefault(properties["streamName"], []).append(properties)
    for stream in streams:
        namesakes = by_name.get(stream["name"], [])
        matches = [other for other in namesakes if _namespaces_agree(stream, other)]
        labels = [qualified_name(other.get("streamnamespace"), stream["name"]) for other in namesakes]
        if not matches:
            fix = f"It has {some(labels)}." if labels else nearest(stream["name"], by_name)
            yield Problem(
                f"the source of {wanted.key} has no stream {stream_label(stream)}",
                wanted.where,
                fix or "If it is new, refresh the source's schema in Airbyte.",
            )
        elif len(matches) == 1:
            for message in _stream_faults(stream, matches[0]):
                yield Problem(f"the stream {stream_label(stream)} of {wanted.key} {message}", wanted.where)
        elif "namespace" not in stream and all(other.get("streamnamespace") for other in matches):
            yield Problem(f"the stream {stream['name']} could be {some(labels)}", wanted.where, "Give its namespace.")


def _namespaces_agree(stream: Json, offered: Json) -> bool:
    """Where only one stream has the name, the server would sync it whatever namespace was asked for."""
    if not stream.get("namespace") or not offered.get("streamnamespace"):
        return True
    return bool(stream["namespace"] == offered["streamnamespace"])


def _stream_faults(stream: Json, offered: Json) -> Iterator[str]:
    """Each fault is the end of a sentence that begins with the stream's name."""
    mode = stream.get("syncMode", "full_refresh_overwrite")
    # The server takes a plain overwrite for any stream, and never lists a deduplicating one.
    if not mode.startswith("full_refresh_overwrite") and mode not in offered["syncModes"]:
        yield f"cannot be synced as {mode}, only as {some(offered['syncModes'])}"
        return
    needed_paths = []
    if mode.startswith("incremental"):
        default_cursor = offered.get("defaultCursorField") or []
        cursor = stream.get("cursorField") or default_cursor
        if offered.get("sourceDefinedCursorField"):
            if cursor != default_cursor:
                yield "has a cursor that its source defines, so it takes no other cursorField"
        elif not cursor:
            yield "needs a cursorField"
        needed_paths.append(cursor)
    if mode in _NEED_A_KEY:
        source_key = offered.get("sourceDefinedPrimaryKey")
        key = stream.get("primaryKey") or source_key or []
        if source_key and key != source_key:
            yield "has a key that its source defines, so it takes no other primaryKey"
        elif not key:
            yield "needs a primaryKey"
        needed_paths += key
    yield from _field_faults(stream, offered, [path for path in needed_paths if path])


def _field_faults(stream: Json, offered: Json, needed_paths: list[list[str]]) -> Iterator[str]:
    """`needed_paths` are those of the cursor, and of each part of the primary key."""
    selected = meaning.selected_fields(stream)
    # A source's own cursor or key need not be among its fields.
    source_paths = [offered.get("defaultCursorField"), *(offered.get("sourceDefinedPrimaryKey") or ())]
    named_paths = [path for path in needed_paths if path not in source_paths]
    named_paths += [[name] for name in selected]
    unknown = {".".join(path) for path in named_paths if path not in offered["propertyFields"]}
    if unknown:
        yield f"has no field {some(unknown)}"
    if selected:
        left_out = {path[0] for path in needed_paths} - set(selected)
        if left_out:
            yield f"needs its cursor and key among the selected fields, which lack {some(left_out)}"
