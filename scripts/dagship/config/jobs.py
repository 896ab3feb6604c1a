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
    client: Text | None = None
    """A name that becomes the DAG's tag."""
    id: Text | None = None
    """The job's id, which is always its folder's name. Any other value is an error."""
    description: Text | None = None
    """The text that Airflow shows beside the DAG's name."""
    owner: Text | None = None
    """The owner of the job's tasks, as Airflow shows it."""
    schedule: Cadence = None
    """Five cron fields, a preset such as `@daily`, or an interval such as `30m`. Default: started by hand."""
    start_date: AnyDate | None = None
    """A date, or one like `7 days ago`. Default with `backfill`: the day of the first deploy's commit."""
    end_date: AnyDate | None = None
    """No interval that begins after this date is run. It may be relative, like `in 30 days`."""
    backfill: bool = True
    """Whether Airflow runs every missed interval since `start_date`, and not only the latest."""
    max_active_runs: Count = 1
    """How many runs of the job may be under way at once."""
    concurrency: Count = 255
    """How many of the job's tasks may run at once."""
    depends_on_past: bool = True
    """Whether a task runs only if it succeeded or was skipped in the previous run."""
    retries: Count = 0
    """How many times a failed task is tried again."""
    retry_delay: Minutes = timedelta(minutes=5)
    """The wait before a retry. A bare number is minutes here."""
    email: Words | None = None
    """The addresses for Airflow's mails about the tasks, as a list or with commas."""
    email_on_failure: bool = False
    """Whether Airflow mails `email` when a task fails."""
    email_on_retry: bool = False
    """Whether Airflow mails `email` when a task will be retried."""
    environment: Literal["production", "development"] = "production"
    """`development` lays the files in the job's `sandbox/` over its own."""


class JobTasks(DefaultArguments):
    slack_on_failure: bool = False
    """Whether a failed task is reported in Slack."""
    slack_channel: Text | None = None
    """The channel for that message. Slack honours it only for legacy webhooks."""
    slack_conn_id: str = "slack_default"
    """The Airflow connection that holds Slack's webhook."""


class ClientCloud(Section):
    type: Literal["google", "amazon", "azure"]
    """The cloud provider. It is only read by references: `${ client_cloud.type }`."""
    db_engine: Literal["bigquery", "snowflake"]
    """The warehouse on which a task with `sql` and no operator runs."""
    db_conn_id: Text
    """The Airflow connection to the warehouse."""
    timezone: Zone = "UTC"
    """The zone of the job's schedule and of dates without an offset."""
    db_location: Annotated[str, Field(pattern=r"^[A-Za-z]+(-[A-Za-z]+)*\d*(-\d+)?$")] = "EU"
    """The location in which BigQuery runs the queries."""
    project_id: Annotated[str | None, Field(pattern=r"^[\w.:-]+$")] = None
    """The Google project of the queries and their tables. BigQuery needs it."""
    dataset_id: Name | None = None
    """The dataset of tables that are named without one. BigQuery needs it."""
    dataset_id_tmp: Name | None = None
    """A dataset for temporary tables. It is only read by references."""
    table_expiration: AnyDate | None = None
    """When a `destination_table` expires on BigQuery. A relative date counts from the run."""
    database: Name | None = None
    """The database of tables that are named without one. Snowflake needs it."""
    schema_: Name | None = also("schema")
    """The schema of tables that are named without one. Snowflake needs it."""
    schema_tmp: Name | None = None
    """A schema for temporary tables. It is only read by references."""
    storage_integration: Text | None = None
    """The name of a Snowflake storage integration. It is only read by references."""
    storage: Literal["gs", "s3", "as"] | None = None
    """The kind of object storage: Google's, Amazon's or Azure's. It is only read by references."""
    storage_conn_id: Text | None = None
    """The Airflow connection to that storage. It is only read by references."""
    bucket: Text | None = None
    """A bucket for the job's files. It is only read by references."""
    folder: Text | None = None
    """A folder in `bucket`. It is only read by references."""
    bucket_tmp: Text | None = None
    """A bucket for temporary files. It is only read by references."""
    folder_tmp: Text | None = None
    """A folder in `bucket_tmp`. It is only read by references."""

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
    """The settings of the job's DAG."""
    task: JobTasks | None = None
    """Slack settings, and defaults of the tasks, which win over those under `job`."""
    client_cloud: ClientCloud | None = None
    """The job's warehouse and storage. A task refers to a value as `${ client_cloud.bucket }`."""
    sensors: Sensors | None = None
    """How the job waits for other DAGs."""


class GlobalJobConfig(JobConfig):
    jobs: dict[str, Free] = {}
    """By job, values that are laid over its job.yml. Only `config/<env>/global.yml` may have this key."""


class JobFile(Section):
    config: Free = None
    """The job's settings, laid over those of global.yml, with the same keys."""
    tasks: list[Text] | None = None
    """The names of the task files to run, without `.yml`. Default: all in the folder."""
    relationships: OneOrMore[dict[str, OneOrMore[Text]]] = []
    """The order of the tasks, as `before: after` pairs. `after` may be a list."""
    status: bool = True
    """Whether the job may run. With `0` its DAG stays, but allows no run."""
