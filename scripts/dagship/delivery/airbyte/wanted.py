"""The connections that airbyte.yml asks for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from dagship.config import layers
from dagship.config import settings as config
from dagship.config.section import Section
from dagship.config.settings import Settings
from dagship.delivery.airbyte import rules
from dagship.delivery.airbyte.meaning import Json
from dagship.errors import BadInput, Problem, Where


@dataclass(frozen=True)
class Wanted:
    key: str
    # It has the Configuration API's shape, with only the fields that the file states and the streams that it selects.
    body: Json
    where: Where

    @property
    def identity(self) -> tuple[str, str, str]:
        return identity(self.body)


def identity(connection: Json) -> tuple[str, str, str]:
    """What a connection is recognised by where no record holds its id."""
    return connection["name"], connection["sourceId"].lower(), connection["destinationId"].lower()


def _plain(value: Any) -> Any:
    if isinstance(value, Section):
        return {key: _plain(item) for key, item in value.given().items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value


def _given(settings: Settings) -> dict[str, Json]:
    connections = settings.airbyte.connections if settings.airbyte else {}
    return {key: {"name": key} | _plain(connection) for key, connection in connections.items()}


def _wanted(settings: Settings, given: dict[str, Json]) -> list[Wanted]:
    wanted = []
    for key, body in given.items():
        if "syncCatalog" in body:
            body["syncCatalog"] = {"streams": _selected_streams(body["syncCatalog"]["streams"])}
        wanted.append(Wanted(key, body, settings.where("airbyte", "connections", key)))
    return wanted


def _selected_streams(streams: list[Json]) -> list[Json]:
    """Each stream that is returned has a `config`, and no `selected` in it."""
    selected = []
    for given in streams:
        stream: Json = {"config": {}} | given
        is_selected = stream["config"].pop("selected", True)
        if is_selected:
            selected.append(stream)
    return selected


def _faults(settings: Settings, given: dict[str, Json]) -> Iterator[Problem]:
    for key, body in given.items():
        yield from rules.faults(body, partial(settings.where, "airbyte", "connections", key))


def as_typed(settings: Settings) -> list[Wanted]:
    """The connections with `env_var()` unresolved, which is the form that may be stored and shown."""
    return _wanted(settings, _given(settings))


def resolved(settings: Settings) -> list[Wanted]:
    """The connections as Airbyte is to get them. Their values may hold secrets."""
    given = {key: settings.resolve(body, "airbyte", "connections", key) for key, body in _given(settings).items()}
    BadInput.raise_all(_faults(settings, given))
    return _wanted(settings, given)


def check(settings: Settings) -> None:
    wanted = as_typed(settings)
    problems = list(_faults(settings, _given(settings)))
    by_identity: dict[tuple[str, str, str], Wanted] = {}
    for item in wanted:
        first = by_identity.setdefault(item.identity, item)
        if first is not item:
            message = f"{item.key} and {first.key} have one name, source and destination"
            problems.append(Problem(message, item.where, "Rename one."))
    if wanted:
        problems += _clashes_with_other_environments(settings, by_identity)
    BadInput.raise_all(problems)


def _clashes_with_other_environments(
    settings: Settings, by_identity: dict[tuple[str, str, str], Wanted]
) -> Iterator[Problem]:
    """Two environments that want one connection with different settings would undo each other's deploys."""
    server = _server(settings)
    if not server:
        return
    for env in sorted(layers.environments(settings.root) - {layers.BASE, settings.env}):
        sibling = config.load(settings.root, env, [])
        if _server(sibling) != server:
            continue
        for theirs in as_typed(sibling):
            ours = by_identity.get(theirs.identity)
            # A template can come to another value in each environment.
            is_templated = "{{" in str((server, theirs.identity))
            if ours and ours.body != theirs.body and not is_templated:
                message = f"{settings.env} and {env} resolve {ours.key} to one connection, with different settings"
                yield Problem(message, ours.where, "Give each its own name, destination or server.")


def _server(settings: Settings) -> str:
    """A source lies in one workspace, so the workspace adds nothing to a connection's identity."""
    if not settings.airbyte or not settings.airbyte.airbyte_url:
        return ""
    return settings.airbyte.airbyte_url.rstrip("/").lower()
