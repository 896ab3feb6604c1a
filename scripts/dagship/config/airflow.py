"""airflow.yml: the DAG's settings, how the engine's graph is cut into tasks, and where files go."""

from string import Formatter
from typing import Annotated, Literal

from pydantic import Field, field_validator

from dagship.config.invalid import InvalidValue
from dagship.config.section import (
    Cadence,
    Count,
    Duration,
    Free,
    Id,
    Moment,
    OneOrMore,
    Section,
    Text,
    Words,
    Zone,
    also,
)

MESSAGE_FIELDS = ("task", "dag", "execution_time", "url")


class TaskArguments(Section):
    """What every Airflow operator takes."""

    passes = frozenset(
        """doc_md do_xcom_push executor executor_config ignore_first_depends_on_past max_active_tis_per_dag
        max_active_tis_per_dagrun params retry_exponential_backoff run_as_user task_display_name
        wait_for_past_depends_before_skipping weight_rule""".split()
    )
    owner: Text | None = None
    """The task's owner, as Airflow shows it."""
    email: Words | None = None
    """The addresses for Airflow's mails about the task, as a list or with commas."""
    email_on_failure: bool | None = None
    """Whether Airflow mails `email` when the task fails."""
    email_on_retry: bool | None = None
    """Whether Airflow mails `email` when the task will be retried."""
    depends_on_past: bool | None = None
    """Whether the task runs only if it succeeded or was skipped in the previous run."""
    wait_for_downstream: bool | None = None
    """As `depends_on_past`, and the tasks directly after it in the previous run count too."""
    retries: Count | None = None
    """How many times a failed task is tried again. Airflow's default: 0."""
    retry_delay: Duration | None = None
    """The wait before a retry, like `5m`. A bare number is seconds. Airflow's default: 5 minutes."""
    max_retry_delay: Duration | None = None
    """The longest wait before a retry, for `retry_exponential_backoff`. A bare number is seconds."""
    execution_timeout: Duration | None = None
    """How long one try may take before it fails, like `1h`. A bare number is seconds. Default: no limit."""
    sla: Duration | None = None
    """How long after a run is due the task should be done. A bare number is seconds. Airflow 3 ignores it."""
    pool: Text | None = None
    """The Airflow pool that limits how many such tasks run at once. Airflow's default: `default_pool`."""
    pool_slots: Count | None = None
    """How many of the pool's slots the task takes. Airflow's default: 1."""
    queue: Text | None = None
    """The executor's queue, which decides the workers that may take the task."""
    priority_weight: int | None = None
    """Of the tasks that wait for a slot, those with more weight go first. Airflow's default: 1."""
    trigger_rule: str | None = None
    """How the tasks before it must end for the task to run. Airflow's default: `all_success`."""


class DefaultArguments(TaskArguments):
    is_open = True
    start_date: Moment | None = None
    """The task's first logical date. In a DAG's task defaults it is the DAG's start, unless that is set."""
    end_date: Moment | None = None
    """The task's last logical date. In a DAG's task defaults it is the DAG's end, unless that is set."""


class DagSettings(Section):
    passes = frozenset(
        """access_control dag_display_name doc_md max_consecutive_failed_dag_runs owner_links
        template_searchpath user_defined_macros default_view orientation""".split()
    )
    dag_id: Id | None = None
    """The DAG's id. Default: the project's name, or under `dags/` the folder's path with `_` for `/`."""
    description: Text | None = None
    """The text that Airflow shows beside the DAG's name."""
    schedule: Cadence = also("schedule", "schedule_interval")
    """Five cron fields, a preset such as `@daily`, or an interval such as `30m`. Default: started by hand."""
    timezone: Zone = "UTC"
    """The zone of the schedule and of dates without an offset."""
    start_date: Moment | None = None
    """No interval begins before this date. It is required for `catchup`. Default: 2020-01-01."""
    end_date: Moment | None = None
    """No interval that begins after this date is run. Default: no end."""
    catchup: bool = False
    """Whether Airflow runs every missed interval since `start_date`, and not only the latest."""
    max_active_runs: Count | None = None
    """How many runs of the DAG may be under way at once. Airflow's default: 16."""
    max_active_tasks: Count | None = also("max_active_tasks", "concurrency")
    """How many of the DAG's tasks may run at once. Default: 1 for dbt on DuckDB, else Airflow's 16."""
    dagrun_timeout: Duration | None = None
    """How long a run may take before it fails, like `2h`. A bare number is seconds. Default: no limit."""
    is_paused_upon_creation: bool | None = None
    """Whether the DAG is paused when Airflow first sees it. Default: as Airflow is configured."""
    tags: Words | None = None
    """Tags by which Airflow's list of DAGs can be filtered, as a list or with commas."""
    params: dict[str, Free] | None = None
    """The DAG's parameters with their defaults. Templates read them as `{{ params.name }}`."""


class SelectedDag(DagSettings):
    """One of several DAGs from one project. What it leaves out comes from `dag`."""

    dag_id: Id
    """The DAG's id."""
    select: OneOrMore[str] = []
    """The nodes that this DAG builds, as in dbt's `--select`."""
    exclude: OneOrMore[str] = []
    """The nodes that this DAG leaves out, as in dbt's `--exclude`."""
    selector: str | None = None
    """The name of a selector in selectors.yml that picks this DAG's nodes."""
    default_args: DefaultArguments | None = None
    """Defaults of this DAG's tasks, laid over the top-level `default_args`."""


class FailureHandler(Section):
    type: Literal["slack", "teams", "google_chat"]
    """The chat service that gets the message."""
    connection_id: str
    """The Airflow connection that holds the webhook."""
    message_template: str = "Task {task} of {dag} failed ({execution_time}): {url}"
    """The message. It may use `{task}`, `{dag}`, `{execution_time}` and `{url}`."""
    webserver_url: str | None = None
    """Airflow's address, which replaces the host in `{url}`."""

    @field_validator("message_template")
    @classmethod
    def _known_fields(cls, template: str) -> str:
        for _, name, _, _ in Formatter().parse(template):
            if name is not None and name not in MESSAGE_FIELDS:
                raise InvalidValue(
                    f"the message has no field {{{name}}}", f"Use {', '.join(MESSAGE_FIELDS)}, or double the braces."
                )
        return template


class Sensors(Section):
    """How a DAG waits for another."""

    poke_interval: Duration | None = None
    """The time between two checks. A bare number is seconds. Default: 600."""
    timeout: Duration | None = None
    """How long a sensor waits before it fails. A bare number is seconds. Default: 3,600."""
    mode: Literal["reschedule", "poke"] | None = None
    """Whether a sensor frees its worker slot between checks (`reschedule`, the default) or keeps it."""


class Airflow(Section):
    passes = frozenset({"manifest_file_name", "manifest_dir_path", "check_all_deps_for_multiple_deps_tests"})

    dags_path: str | None = None
    """Where DAG files are deployed: a `gs://` or `s3://` address, or a folder."""
    state_path: str | None = None
    """Where release records are kept. Default: `dagship/` beside `dags/`."""
    project_name: Id | None = None
    """The name under which releases and reviews are kept. Default: the engine's name for the project."""
    keep_releases: Annotated[int, Field(ge=2)] = 10
    """How many releases are kept for rollback."""
    airflow_version: Annotated[Text, Field(pattern=r"^[23](\.\d+){0,2}$")] = "3.3.1"
    """The Airflow that `verify` installs, unless `installed_packages` gives the version."""
    airflow_packages: OneOrMore[str] = []
    """More pip requirements for the Airflow that `verify` installs."""
    installed_packages: str | None = None
    """A file with the real environment's package list or constraints, for `verify` to match."""
    dag: DagSettings | None = None
    """The settings of the DAG that runs the dbt or Dataform project."""
    dags: list[SelectedDag] = []
    """Several DAGs from a dbt project, in place of one. What an entry leaves out comes from `dag`."""
    default_args: DefaultArguments | None = None
    """Defaults of the engine's tasks. The same keys in k8s.yml win over them."""
    failure_handlers: list[FailureHandler] = []
    """Messages sent when a task fails."""
    task_per: Literal["model", "folder", "project"] = "model"
    """What one dbt task builds."""
    separate_tests: bool | None = None
    """Whether data tests run in a task of their own. Default: as `use_task_group`."""
    use_task_group: bool = False
    """Whether each pair of a `run` and a `test` task is put in a task group."""
    seed_task: bool | None = None
    """`yes` loads all seeds in one task, and `no` loads none. Default: a task for each."""
    show_ephemeral_models: bool = False
    """Whether ephemeral models are drawn as empty tasks."""
    source_freshness: bool = False
    """Whether each source's freshness is checked before its models run."""
    save_points: list[Text] = []
    """Schemas in order. Each starts only when the one before it is built and tested."""
    enable_project_dependencies: bool = False
    """Whether to wait for the DAGs that published this project's sources."""
    sensors: Sensors | None = None
    """How the engine's DAGs wait for other DAGs."""
