"""ingestion.yml and airbyte.yml. Connections have the Configuration API's shape, as in dp."""

from typing import Annotated, Literal

from pydantic import Field

from dagship.config.airflow import TaskArguments
from dagship.config.section import Free, Id, Section, Text, also


class Ingestion(Section):
    enable: bool = False
    """Whether the connections of airbyte.yml are upserted and its sync tasks are added."""
    engine: Literal["airbyte"] = "airbyte"
    """The tool that ingests."""


class SyncTask(TaskArguments):
    task_id: Id
    """The id of the Airflow task."""
    connection_id: str
    """The Airbyte connection to sync: its id, or `${KEY}` for a key of `connections`."""
    asynchronous: bool = also("asynchronous", "asyncronous", "asyncrounous", default=False)
    """Whether the task only starts the sync, and a sensor, `<task_id>.wait`, waits for its end."""
    deferrable: bool | None = None
    """Whether the task waits in Airflow's triggerer, which frees its worker slot."""
    api_version: Text | None = None
    """The version of Airbyte's API, for Airflow's operator. Default: `v1`."""
    wait_seconds: Annotated[float | None, Field(gt=0)] = None
    """Seconds between two checks of the sync. Default: 3."""
    timeout: Annotated[float | None, Field(gt=0)] = None
    """Seconds to wait for the sync before the task fails. Default: 3,600."""


class StreamSource(Section):
    passes = frozenset(
        "supportedSyncModes sourceDefinedCursor defaultCursorField sourceDefinedPrimaryKey isResumable isFileBased".split()
    )
    name: Text
    """The stream's name, as the source gives it."""
    namespace: Text | None = None
    """The stream's namespace in the source, such as its schema. It tells streams of one name apart."""
    jsonSchema: Free = None
    """The JSON Schema of the stream's records. Default: the one that Airbyte has for the source."""


class Mapper(Section):
    id: Text | None = None
    """The mapper's id. Default: one that Airbyte gives it."""
    type: Text
    """The kind of change, such as `hashing` or `field-renaming`."""
    mapperConfiguration: dict[str, Free]
    """The mapper's settings, as Airbyte defines them for its type."""


class StreamConfig(Section):
    passes = frozenset("suggested includeFiles destinationObjectName".split())
    syncMode: Literal["full_refresh", "incremental"] | None = None
    """Whether a sync reads all records, or only those since the last sync."""
    destinationSyncMode: (
        Literal["append", "overwrite", "append_dedup", "overwrite_dedup", "update", "soft_delete"] | None
    ) = None
    """How the records are written to the destination."""
    aliasName: Text | None = None
    """Accepted from exported connections. Airbyte does not store it."""
    selected: bool = True
    """Whether the stream is synced."""
    cursorField: list[Text] | None = None
    """The path of the field that shows which records are new. Default for a new stream: the source's."""
    primaryKey: list[list[Text]] | None = None
    """The fields that tell rows apart, each as a path: `[[id]]`. Default for a new stream: the source's."""
    fieldSelectionEnabled: bool | None = None
    """`false` syncs every field. `true` needs `selectedFields`."""
    selectedFields: list[dict[Literal["fieldPath"], list[Text]]] | None = None
    """The top-level fields to sync, each as `fieldPath: [name]`. An empty list syncs every field."""
    mappers: list[Mapper] | None = None
    """Changes that Airbyte makes to the records before it writes them."""


class Stream(Section):
    stream: StreamSource
    """Which of the source's streams is meant."""
    config: StreamConfig | None = None
    """How the stream is synced."""


class Catalog(Section):
    streams: list[Stream]
    """All the streams to sync. One that is not listed is no longer synced."""


class Interval(Section):
    timeUnit: Literal["minutes", "hours", "days", "weeks", "months"]
    """What `units` counts."""
    units: Annotated[int, Field(gt=0)]
    """The time between two syncs."""


class Cron(Section):
    cronExpression: Text
    """The schedule in Quartz's syntax, which starts with the second: `0 30 4 * * ?`."""
    cronTimeZone: Text = "UTC"
    """The zone of the expression. The public API has only UTC."""


class ScheduleData(Section):
    basicSchedule: Interval | None = None
    """The interval, for `scheduleType: basic`. The public API has no such schedule."""
    cron: Cron | None = None
    """The times, for `scheduleType: cron`."""


class Tag(Section):
    tagId: Text
    """The id of a tag that exists in Airbyte."""
    workspaceId: Text
    """The tag's workspace."""
    name: Text
    """The tag's name, as in Airbyte."""
    color: Text
    """The tag's colour, as in Airbyte."""


class Connection(Section):
    passes = frozenset(
        """operationIds resourceRequirements sourceCatalogId notifySchemaChanges notifySchemaChangesByEmail
        backfillPreference dataplaneGroupId""".split()
    )
    name: Annotated[Text | None, Field(max_length=256)] = None
    """The connection's name in Airbyte. Default: its key."""
    sourceId: str
    """The id of a source that exists in Airbyte."""
    destinationId: str
    """The id of a destination that exists in Airbyte."""
    namespaceDefinition: Literal["source", "destination", "customformat"] | None = None
    """Which schema is written: the source's, the destination's default, or `namespaceFormat`."""
    namespaceFormat: Text | None = None
    """The schema for `customformat`. `${SOURCE_NAMESPACE}` in it stands for the source's."""
    prefix: Text | None = None
    """Text that is put before each stream's name in the destination."""
    status: Literal["active", "inactive"] | None = None
    """Whether the connection can sync. Default for a new connection: `active`."""
    scheduleType: Literal["manual", "basic", "cron"] | None = None
    """How Airbyte itself starts syncs. Default: the kind that `scheduleData` holds."""
    scheduleData: ScheduleData | None = None
    """When Airbyte starts a sync by itself."""
    schedule: Interval | None = None
    """An older form of `scheduleData.basicSchedule`."""
    tags: list[Tag] | None = None
    """The connection's tags."""
    nonBreakingChangesPreference: Literal["ignore", "disable", "propagate_columns", "propagate_fully"] | None = None
    """What Airbyte does when the source's schema changes in a way that breaks no sync."""
    syncCatalog: Catalog | None = None
    """The streams to sync. Without it, those of an existing connection stay as they are."""


class Airbyte(Section):
    airbyte_connection_id: str = "airbyte_default"
    """The Airflow connection through which the tasks reach Airbyte."""
    tasks: list[SyncTask] = []
    """The syncs. Each runs before the models of the sources that name it, or else before all models."""
    airbyte_url: str | None = None
    """The server on which connections are upserted."""
    workspace_id: str | None = None
    """The Airbyte workspace. It is needed only where there are several."""
    connections: dict[str, Connection] = {}
    """The connections to upsert, each under a key of your choice. Only the fields that are set are changed."""
