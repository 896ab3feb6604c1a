"""A project's Airbyte connections beside those that the server has."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from dagship import log
from dagship.delivery.airbyte import wanted
from dagship.delivery.airbyte.changes import Change, Known
from dagship.delivery.stores.address import Address
from dagship.delivery.stores.base import Store
from dagship.errors import BadInput, Problem, Refused
from dagship.project import Project

if TYPE_CHECKING:
    from dagship.delivery.airbyte.upsert import Upsert


def why_not(project: Project) -> str | None:
    """Why this run leaves Airbyte alone, or None if it does not."""
    airbyte = project.settings.airbyte
    if airbyte is None:
        return "ingestion is not enabled"
    if not airbyte.connections:
        return "airbyte.yml has no connections"
    if project.is_rehearsal:
        return "a rehearsal uses placeholder ids"
    if project.settings.is_local and not airbyte.airbyte_url:
        return "local has no airbyte_url of its own"
    return None


def look(project: Project, known: Mapping[str, Known]) -> "Upsert":
    from dagship.delivery.airbyte.upsert import Upsert

    settings = project.settings
    assert settings.airbyte
    wanted.check(settings)
    where = settings.where("airbyte", "airbyte_url")
    if not settings.airbyte.airbyte_url:
        raise Refused(
            "without airbyte_url the connections would have placeholder ids", where, "Set it for this environment."
        )
    url = settings.resolve(settings.airbyte.airbyte_url, "airbyte", "airbyte_url").strip()
    if not url.startswith(("http://", "https://")):
        raise BadInput("airbyte_url must start with https:// or http://", where)
    workspace = settings.resolve(settings.airbyte.workspace_id, "airbyte", "workspace_id")
    upsert = Upsert(url, workspace, where, wanted.resolved(settings), known, notes=_notes(project))
    upsert.warn_of_spare_drafts()
    return upsert


def _notes(project: Project) -> tuple[Store, str]:
    """Where it is noted that a connection is being made.

    The notes lie beside the release record, so that a retried job sees them. Without a dags_path they lie in build/.
    """
    if site := project.site:
        return site.store, site.key("creating")
    return Address.parse(str(project.build), project.root, None).open(), "creating"


def as_known(project: Project, ids: Mapping[str, str]) -> dict[str, Known]:
    return {item.key: Known(ids[item.key], item.body) for item in wanted.as_typed(project.settings) if item.key in ids}


def replacements(project: Project, changes: list[Change]) -> Iterator[Problem]:
    for change in changes:
        if change.action == "replace":
            yield Problem(
                f"{change.key} has a new source or destination, which Airbyte cannot change in place",
                project.settings.where("airbyte", "connections", change.key, change.fields[0].field),
                "With --replace a new connection is made. It starts with no state and syncs everything.",
            )


def report(changes: list[Change]) -> None:
    for change in changes:
        if change.action in ("left", "replace"):
            log.warn(
                f"the connection {change.id} (once {change.key}) is no longer used, and stays in Airbyte",
                fix="Disable or delete it there.",
            )
