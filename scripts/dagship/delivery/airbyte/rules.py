"""What Airbyte would refuse in a connection, as far as that can be told without asking it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple
from uuid import UUID

from dagship.config import times
from dagship.delivery.airbyte import cron, meaning
from dagship.delivery.airbyte.meaning import Json
from dagship.errors import Problem, Where

# Such a function gives the position of a path inside the connection's settings.
At = Callable[..., Where]


class _Fault(NamedTuple):
    # The key of the stream's config that the problem is shown at.
    key: str
    message: str
    fix: str


def faults(connection: Json, at: At) -> Iterator[Problem]:
    """A value that still holds a template is passed over here, and checked once it is resolved."""
    for field in ("sourceId", "destinationId"):
        if not _is_template(connection[field]) and not _is_uuid(connection[field]):
            yield Problem(f"{field} is not a UUID", at(field), "Copy it from the address of its page in Airbyte.")
    if connection.get("namespaceDefinition") == "customformat" and "namespaceFormat" not in connection:
        yield Problem("customformat needs a namespaceFormat", at("namespaceDefinition"), "Add it.")
    yield from _schedule_faults(connection, at)
    if "syncCatalog" in connection:
        yield from _catalog_faults(connection["syncCatalog"]["streams"], at)


def _is_template(value: object) -> bool:
    return "{{" in str(value) or "{%" in str(value)


def _is_uuid(text: str) -> bool:
    try:
        return str(UUID(text)) == text.lower()
    except ValueError:
        return False


def _schedule_faults(connection: Json, at: At) -> Iterator[Problem]:
    schedule = meaning.schedule(connection)
    kind = schedule.get("scheduleType", "manual")
    if kind != "manual" and "scheduleData" not in schedule:
        needed = "cron" if kind == "cron" else "basicSchedule"
        where = at("scheduleType" if "scheduleType" in connection else "scheduleData")
        yield Problem(f"a {kind} schedule needs scheduleData.{needed}", where, "Add it.")
    elif kind == "cron":
        yield from _cron_faults(schedule["scheduleData"]["cron"], at)


def _cron_faults(given: Json, at: At) -> Iterator[Problem]:
    expression = given["cronExpression"]
    if not _is_template(expression) and (reason := cron.fault(expression)):
        yield Problem(
            f'Airbyte refuses the cron expression "{expression}": {reason}',
            at("scheduleData", "cron", "cronExpression"),
            'It reads Quartz\'s syntax, in which "0 30 4 * * ?" is every day at 04:30.',
        )
    zone = given["cronTimeZone"]
    if not _is_template(zone) and (reason := _zone_fault(zone)):
        yield Problem(reason, at("scheduleData", "cron", "cronTimeZone"))


def _zone_fault(zone: str) -> str | None:
    if zone.lower().startswith("etc"):
        return f'Airbyte refuses time zones such as "{zone}". Use UTC, or a name like Europe/Amsterdam.'
    try:
        times.zone(zone)
    except ValueError as error:
        return str(error)
    return None


def _catalog_faults(streams: list[Json], at: At) -> Iterator[Problem]:
    namespaces: dict[str, set[str | None]] = {}
    for index, stream in enumerate(streams):
        config = stream.get("config", {})
        if not config.get("selected", True):
            continue
        name = stream["stream"]["name"]
        namespace = stream["stream"].get("namespace")
        earlier = namespaces.setdefault(name, set())
        # A stream without a namespace could be any stream of its name.
        if earlier and (namespace is None or earlier & {namespace, None}):
            where = at("syncCatalog", "streams", index)
            yield Problem(f"the stream {name} is listed twice", where, "Keep one, or give each its namespace.")
        earlier.add(namespace)
        for key, message, fix in _stream_faults(name, config):
            yield Problem(message, at("syncCatalog", "streams", index, "config", key), fix)
    if not namespaces:
        yield Problem("no stream is selected", at("syncCatalog"), "Select one, or set `status: inactive`.")


def _stream_faults(name: str, given: Json) -> Iterator[_Fault]:
    config = meaning.stream_config(given)
    yield from _mode_faults(name, config)
    if any(not path or len(set(path)) < len(path) for path in config.get("primaryKey", ())):
        message = f"a part of the primary key of {name} is empty or repeats a name"
        yield _Fault("primaryKey", message, "Write [[a], [b]].")
        return
    if given.get("fieldSelectionEnabled") and not given.get("selectedFields"):
        yield _Fault(
            "fieldSelectionEnabled", f"{name} selects no field", "List them in selectedFields, or remove this."
        )
    yield from _selection_faults(name, config)


def _mode_faults(name: str, config: Json) -> Iterator[_Fault]:
    source_mode = config.get("syncMode")
    destination_mode = config.get("destinationSyncMode")
    if not source_mode and not destination_mode:
        return
    if not source_mode or not destination_mode:
        yield _Fault("syncMode", f"{name} needs both syncMode and destinationSyncMode", "")
    elif (source_mode, destination_mode) not in meaning.MODES:
        possible = ", ".join(destination for source, destination in meaning.MODES if source == source_mode)
        message = f"Airbyte has no sync mode {source_mode} with {destination_mode}, which {name} asks for"
        yield _Fault("destinationSyncMode", message, f"Use one of {possible}.")


def _selection_faults(name: str, config: Json) -> Iterator[_Fault]:
    if any(len(field.get("fieldPath", ())) != 1 for field in config.get("selectedFields", ())):
        message = f"each fieldPath of {name} must be one name"
        yield _Fault("selectedFields", message, "Airbyte selects only top-level fields.")
        return
    selected = meaning.selected_fields(config)
    if len(set(selected)) < len(selected):
        yield _Fault("selectedFields", f"{name} selects a field twice", "Keep one.")
    roles = {}
    if config.get("syncMode") == "incremental" and "cursorField" in config:
        roles[config["cursorField"][0]] = "cursor"
    if config.get("destinationSyncMode") in meaning.KEYED_MODES:
        roles |= {path[0]: "primary key" for path in config.get("primaryKey", ())}
    for field, role in roles.items():
        if selected and field not in selected and not _is_template([field, *selected]):
            yield _Fault("selectedFields", f"the selected fields of {name} lack its {role} {field}", "Add it.")
