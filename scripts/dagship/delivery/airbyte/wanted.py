"""The connections that airbyte.yml asks for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from dagship.config import layers
from dagship.config import settings as config
from dagship.config.section import Section
from dagship.config.settings import Settings
from dagship.errors import BadInput, Problem, Where

Json = dict[str, Any]


@dataclass(frozen=True)
class Wanted:
    key: str
    # In the Configuration API's shape, with only the fields that the file states and the streams that it selects.
    body: Json
    where: Where

    @property
    def identity(self) -> tuple[str, str, str]:
        return identity(self.body)


def identity(connection: Json) -> tuple[str, str, str]:
    return connection["name"], connection["sourceId"].lower(), connection["destinationId"].lower()


def _plain(value: Any) -> Any:
    if isinstance(value, Section):
        return {key: _plain(item) for key, item in value.given().items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def as_typed(settings: Settings) -> list[Wanted]:
    """With `env_var()` unresolved: the form that may be stored and shown."""
    found = []
    for key, connection in (settings.airbyte.connections if settings.airbyte else {}).items():
        body = {"name": key} | _plain(connection)
        if "syncCatalog" in body:
            streams = [{"config": {}} | stream for stream in body["syncCatalog"]["streams"]]
            body["syncCatalog"] = {"streams": [stream for stream in streams if stream["config"].pop("selected", True)]}
        found.append(Wanted(key, body, settings.where("airbyte", "connections", key)))
    return found


def resolved(settings: Settings) -> list[Wanted]:
    return [
        Wanted(item.key, settings.resolve(item.body, "airbyte", "connections", item.key), item.where)
        for item in as_typed(settings)
    ]


def check(settings: Settings) -> None:
    wanted = as_typed(settings)
    problems = [problem for item in wanted for problem in _faults(settings, item)]
    seen: dict[tuple[str, str, str], Wanted] = {}
    for item in wanted:
        if (other := seen.setdefault(item.identity, item)) is not item:
            problems.append(
                Problem(f"{item.key} and {other.key} have one name, source and destination", item.where, "Rename one.")
            )
    if wanted and (server := _server(settings)):
        for env in sorted(layers.environments(settings.root) - {layers.BASE, settings.env}):
            sibling = config.load(settings.root, env, [])
            for other in as_typed(sibling) if _server(sibling) == server else ():
                if (
                    (ours := seen.get(other.identity))
                    and ours.body != other.body
                    and "{{" not in str((server, other.identity))
                ):
                    message = f"{settings.env} and {env} resolve {ours.key} to one connection, with different settings"
                    problems.append(Problem(message, ours.where, "Give each its own name, destination or server."))
    BadInput.raise_all(problems)


def _server(settings: Settings) -> str:
    """A source lies in one workspace, so the workspace adds nothing to a connection's identity."""
    return ((settings.airbyte and settings.airbyte.airbyte_url) or "").rstrip("/").lower()


def _faults(settings: Settings, item: Wanted) -> Iterator[Problem]:
    def at(*path: str | int) -> Where:
        return settings.where("airbyte", "connections", item.key, *path)

    for field in ("sourceId", "destinationId"):
        try:
            if "{{" not in item.body[field]:
                UUID(item.body[field])
        except ValueError:
            yield Problem(f"{field} is not a UUID", at(field), "Copy it from the address of its page in Airbyte.")
    if item.body.get("namespaceDefinition") == "customformat" and "namespaceFormat" not in item.body:
        yield Problem("customformat needs a namespaceFormat", at("namespaceDefinition"), "Add it.")
    if "syncCatalog" not in item.body:
        return
    streams = item.body["syncCatalog"]["streams"]
    if not streams:
        yield Problem("no stream is selected", at("syncCatalog"), "Select one, or set `status: inactive`.")
    names = [(stream["stream"].get("namespace"), stream["stream"]["name"]) for stream in streams]
    if len(set(names)) < len(names):
        yield Problem("a stream is listed twice", at("syncCatalog"), "Keep one, or give each its namespace.")
    for stream in streams:
        if ("syncMode" in stream["config"]) != ("destinationSyncMode" in stream["config"]):
            yield Problem(f"{stream['stream']['name']} needs both syncMode and destinationSyncMode", at("syncCatalog"))
