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
    email: Words | None = None
    email_on_failure: bool | None = None
    email_on_retry: bool | None = None
    depends_on_past: bool | None = None
    wait_for_downstream: bool | None = None
    retries: Count | None = None
    retry_delay: Duration | None = None
    max_retry_delay: Duration | None = None
    execution_timeout: Duration | None = None
    sla: Duration | None = None
    pool: Text | None = None
    pool_slots: Count | None = None
    queue: Text | None = None
    priority_weight: int | None = None
    trigger_rule: str | None = None


class DefaultArguments(TaskArguments):
    is_open = True
    start_date: Moment | None = None
    end_date: Moment | None = None


class DagSettings(Section):
    passes = frozenset(
        """access_control dag_display_name doc_md max_consecutive_failed_dag_runs owner_links
        template_searchpath user_defined_macros default_view orientation""".split()
    )
    dag_id: Annotated[Id | None, Field(description="Default: the project's name")] = None
    description: Text | None = None
    schedule: Annotated[Cadence, Field(description="Cron, a preset such as @daily, or an interval")] = also(
        "schedule", "schedule_interval"
    )
    timezone: Annotated[Zone, Field(description="The zone of the schedule and of dates without an offset")] = "UTC"
    start_date: Moment | None = None
    end_date: Moment | None = None
    catchup: bool = False
    max_active_runs: Count | None = None
    max_active_tasks: Count | None = also("max_active_tasks", "concurrency")
    dagrun_timeout: Duration | None = None
    is_paused_upon_creation: bool | None = None
    tags: Words | None = None
    params: dict[str, Free] | None = None


class SelectedDag(DagSettings):
    """One of several DAGs from one project. What it leaves out comes from `dag`."""

    dag_id: Id
    select: Annotated[OneOrMore[str], Field(description="As dbt's --select")] = []
    exclude: Annotated[OneOrMore[str], Field(description="As dbt's --exclude")] = []
    selector: Annotated[str | None, Field(description="A name from selectors.yml")] = None
    default_args: DefaultArguments | None = None


class FailureHandler(Section):
    type: Literal["slack", "teams", "google_chat"]
    connection_id: Annotated[str, Field(description="The Airflow connection that holds the webhook")]
    message_template: Annotated[str, Field(description="May use {task}, {dag}, {execution_time} and {url}")] = (
        "Task {task} of {dag} failed ({execution_time}): {url}"
    )
    webserver_url: Annotated[str | None, Field(description="Replaces the host in {url}")] = None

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

    poke_interval: Annotated[Duration | None, Field(description="Default: 600 s")] = None
    timeout: Annotated[Duration | None, Field(description="Default: 3,600 s")] = None
    mode: Annotated[Literal["reschedule", "poke"] | None, Field(description="Default: reschedule")] = None


class Airflow(Section):
    passes = frozenset({"manifest_file_name", "manifest_dir_path", "check_all_deps_for_multiple_deps_tests"})

    dags_path: Annotated[str | None, Field(description="Where DAG files go: gs://, s3:// or a folder")] = None
    state_path: Annotated[str | None, Field(description="Where release records go; default: dagship/ beside dags/")] = (
        None
    )
    project_name: Annotated[
        Id | None, Field(description="Keys records and reviews; default: the engine's name for it")
    ] = None
    keep_releases: Annotated[int, Field(ge=2, description="How many releases are kept for rollback")] = 10
    airflow_version: Annotated[
        Text,
        Field(
            pattern=r"^[23](\.\d+){0,2}$",
            description="The Airflow that `verify` installs, unless installed_packages gives it",
        ),
    ] = "3.3.1"
    airflow_packages: Annotated[OneOrMore[str], Field(description="More requirements for that installation")] = []
    installed_packages: Annotated[
        str | None,
        Field(description="A file with the real environment's package list or constraints, for `verify` to match"),
    ] = None
    dag: Annotated[DagSettings | None, Field(description="The engine's DAG")] = None
    dags: Annotated[list[SelectedDag], Field(description="Several DAGs in place of one")] = []
    default_args: Annotated[DefaultArguments | None, Field(description="Defaults of the engine's tasks")] = None
    failure_handlers: Annotated[list[FailureHandler], Field(description="Messages sent when a task fails")] = []
    task_per: Annotated[Literal["model", "folder", "project"], Field(description="What one dbt task builds")] = "model"
    separate_tests: Annotated[
        bool | None, Field(description="Run data tests in a task of their own; default: use_task_group")
    ] = None
    use_task_group: Annotated[bool, Field(description="Put each `run` and `test` pair in a task group")] = False
    seed_task: Annotated[
        bool | None, Field(description="yes: one task for all seeds; no: seeds are not loaded; unset: a task each")
    ] = None
    show_ephemeral_models: Annotated[bool, Field(description="Draw ephemeral models as empty tasks")] = False
    source_freshness: Annotated[bool, Field(description="Check each source's freshness before its models")] = False
    save_points: Annotated[
        list[Text], Field(description="Schemas in order; each starts only when the one before is built and tested")
    ] = []
    enable_project_dependencies: Annotated[
        bool, Field(description="Wait for the DAGs that published this project's sources")
    ] = False
    sensors: Annotated[Sensors | None, Field(description="How the engine's DAGs wait for those")] = None
