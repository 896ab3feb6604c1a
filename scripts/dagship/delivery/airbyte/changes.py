"""What would change in Airbyte, and what a release remembers of each connection."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from dagship.delivery.airbyte.comparison import FIXED, FieldChange, compare
from dagship.delivery.airbyte.wanted import Wanted


class Known(Struct, frozen=True):
    id: str
    # The settings are kept as they were typed, so that no variable's value is stored.
    settings: dict[str, Any]


class Change(Struct, frozen=True):
    key: str
    action: Literal["create", "update", "replace", "unchanged", "left"]
    id: str | None = None
    fields: list[FieldChange] = []


def against_record(wanted: Sequence[Wanted], known: Mapping[str, Known]) -> list[Change]:
    """Compare with what the last deploy recorded, for a plan that cannot ask Airbyte."""
    changes = [_change(item, known.get(item.key)) for item in wanted]
    return with_left(changes, known)


def _change(wanted: Wanted, old: Known | None) -> Change:
    if old is None:
        return Change(wanted.key, "create")
    moved = []
    for key in FIXED:
        if old.settings.get(key) != wanted.body[key]:
            moved.append(FieldChange(key, old.settings.get(key), wanted.body[key]))
    edited, _ = compare(old.settings, wanted.body, "syncCatalog", wanted.where)
    if moved:
        return Change(wanted.key, "replace", old.id, moved + edited)
    return Change(wanted.key, "update" if edited else "unchanged", old.id, edited)


def with_left(changes: list[Change], known: Mapping[str, Known]) -> list[Change]:
    """Add the connections that the file no longer has. They are never deleted."""
    in_use = {change.id for change in changes} | {change.key for change in changes}
    left = [Change(key, "left", old.id) for key, old in known.items() if key not in in_use and old.id not in in_use]
    return changes + left
