"""What would change in Airbyte, and what a release remembers of each connection."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from dagship.delivery.airbyte.comparison import FIXED, FieldChange, compare
from dagship.delivery.airbyte.wanted import Wanted


class Known(Struct, frozen=True):
    id: str
    # As typed, so with no resolved variable in it.
    settings: dict[str, Any]


class Change(Struct, frozen=True):
    key: str
    action: Literal["create", "update", "replace", "unchanged", "left"]
    id: str | None = None
    fields: list[FieldChange] = []


def against_record(wanted: Sequence[Wanted], known: Mapping[str, Known]) -> list[Change]:
    """For a plan that cannot ask Airbyte."""
    changes = []
    for item in wanted:
        if (old := known.get(item.key)) is None:
            changes.append(Change(item.key, "create"))
            continue
        moved = [
            FieldChange(key, old.settings.get(key), item.body[key])
            for key in FIXED
            if old.settings.get(key) != item.body[key]
        ]
        fields = moved + compare(old.settings, item.body, "syncCatalog", item.where)[0]
        changes.append(Change(item.key, "replace" if moved else "update" if fields else "unchanged", old.id, fields))
    return with_left(changes, known)


def with_left(changes: list[Change], known: Mapping[str, Known]) -> list[Change]:
    """Adds the connections that the file no longer has. They are never deleted."""
    used = {change.id for change in changes} | {change.key for change in changes}
    return changes + [Change(key, "left", old.id) for key, old in known.items() if not {key, old.id} & used]
