"""global.yml and each job.yml."""

from datetime import datetime, timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, PlainValidator, WithJsonSchema, model_validator

from dagship.config import relative_dates, times
from dagship.config.airflow import DefaultArguments, Sensors
from dagship.config.invalid import InvalidValue
from dagship.config.relative_dates import Relative
from dagship.config.section import Cadence, Count, Free, OneOrMore, Section, Text, Words, Zone, also

AnyDate = Annotated[datetime | Relative, PlainValidator(relative_dates.parse), WithJsonSchema({"type": "string"})]
Minutes = Annotated[
    timedelta, PlainValidator(lambda value: times.duration(value, "m")), WithJsonSchema({"type": ["string", "number"]})
]
# These enter SQL as identifiers.
Name = Annotated[str, Field(pattern=r"^[\w$]+$")]


class JobDagSettings(Section):
    client: Annotated[Text | None, Field(description="Becomes a tag")] = None
    id: Annotated[Text | None, Field(description="Read-only: the folder's name")] = None
    description: Text | None = None
    owner: Text | None = None
    schedule: Cadence = None
    start_date: Annotated[AnyDate | None, Field(description="Default: the day of the first deploy's commit")] = None
    end_date: AnyDate | None = None
    backfill: bool = True
    max_active_runs: Count = 1
    concurrency: Count = 255
    depends_on_past: bool = True
    retries: Count = 0
    retry_delay: Annotated[Minutes, Field(description="A bare number is minutes")] = timedelta(minutes=5)
    email: Words | None = None
    email_on_failure: bool = False
    email_on_retry: bool = False
    environment: Annotated[
        Literal["production", "development"], Field(description="development lays sandbox/ on top")
    ] = "production"


class JobTasks(DefaultArguments):
    slack_on_failure: bool = False
    slack_channel: Text | None = None
    slack_conn_id: Annotated[str, Field(description="The Airflow connection that holds the webhook")] = "slack_default"


class ClientCloud(Section):
    type: Literal["google", "amazon", "azure"]
    db_engine: Literal["bigquery", "snowflake"]
    db_conn_id: Text
    timezone: Zone = "UTC"
    db_location: Annotated[str, Field(pattern=r"^[A-Za-z]+(-[A-Za-z]+)*\d*(-\d+)?$", description="BigQuery")] = "EU"
    project_id: Annotated[str | None, Field(pattern=r"^[\w.:-]+$", description="BigQuery; required")] = None
    dataset_id: Annotated[Name | None, Field(description="BigQuery; required")] = None
    dataset_id_tmp: Name | None = None
    table_expiration: Annotated[AnyDate | None, Field(description="BigQuery; a relative one counts from the run")] = (
        None
    )
    database: Annotated[Name | None, Field(description="Snowflake; required")] = None
    schema_: Annotated[Name | None, Field(description="Snowflake; required")] = also("schema")
    schema_tmp: Name | None = None
    storage_integration: Text | None = None
    storage: Literal["gs", "s3", "as"] | None = None
    storage_conn_id: Text | None = None
    bucket: Text | None = None
    folder: Text | None = None
    bucket_tmp: Text | None = None
    folder_tmp: Text | None = None

    @model_validator(mode="after")
    def _fits_its_engine(self) -> Self:
        is_bigquery = self.db_engine == "bigquery"
        if is_bigquery:
            needed = {"project_id": self.project_id, "dataset_id": self.dataset_id}
        else:
            needed = {"database": self.database, "schema": self.schema_}
        missing = [name for name, value in needed.items() if not value]
        if missing:
            raise InvalidValue(f"{self.db_engine} needs {' and '.join(missing)}", "Add it to client_cloud.")
        if self.table_expiration and not is_bigquery:
            raise InvalidValue("Snowflake tables do not expire", "Remove table_expiration.")
        return self


class JobConfig(Section):
    job: JobDagSettings | None = None
    task: Annotated[JobTasks | None, Field(description="Slack settings, and defaults of the tasks")] = None
    client_cloud: ClientCloud | None = None
    sensors: Sensors | None = None


class GlobalJobConfig(JobConfig):
    jobs: Annotated[
        dict[str, Free], Field(description="Only in config/<env>/global.yml: by job, values that lie over its job.yml")
    ] = {}


class JobFile(Section):
    config: Annotated[Free, Field(description="Laid over global.yml")] = None
    tasks: Annotated[list[Text] | None, Field(description="Task files without .yml; default: all in the folder")] = None
    relationships: Annotated[OneOrMore[dict[str, OneOrMore[Text]]], Field(description="Pairs of `before: after`")] = []
    status: Annotated[bool, Field(description="0: the job never runs")] = True
