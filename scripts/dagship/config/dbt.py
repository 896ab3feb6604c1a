"""dbt.yml, cosmos.yml and what a dbt node says in its `meta`."""

from typing import Annotated

from pydantic import ByteSize, Field

from dagship.config.execution import Kubernetes, Resources
from dagship.config.section import Count, Duration, OneOrMore, Section, Vars, also

Version = Annotated[str, Field(pattern=r"^\d+\.\d+(\.\d+)?$"), Field(json_schema_extra={"type": ["string", "number"]})]


class Budget(Section):
    max_bytes: ByteSize | None = None
    """The most that one statement may read on BigQuery, like `50 GiB`."""
    price_per_tib: Annotated[float, Field(ge=0)] = 6.25
    """BigQuery's price in US dollars for each TiB that is read, for estimates."""


class Dbt(Budget):
    target: str | None = None
    """The name of the dbt target that this environment uses."""
    target_type: Annotated[str | None, Field(pattern=r"^\w+$")] = None
    """The dbt adapter, such as `bigquery`. `<target_type>.yml` holds the connection."""
    review_target: str | None = None
    """The target's name in reviews outside production, if it must differ."""
    review_allow: OneOrMore[str] = []
    """Statements that a review may send although they could write outside it. `*` stands for any text."""
    review_skip_hooks: OneOrMore[str] = []
    """Hooks that reviews leave out, as they are written. `*` stands for any text."""
    profile_name: str | None = None
    """The profile to use, in place of `profile` in dbt_project.yml."""
    vars: Vars = {}
    """Variables that are passed to every dbt command."""
    dbt_version: Version | None = None
    """The version of dbt to install with the adapter, in place of the dbt on `PATH`."""
    python_packages: OneOrMore[str] = []
    """More pip requirements for the dbt that dagship installs, and for the image."""
    project_dir_path: str | None = None
    """The folder in which the pod or worker has the project."""
    profile_dir_path: str | None = None
    """The folder in which the pod or worker has profiles.yml."""
    dbt_project_name: str | None = None
    """Accepted from dp projects, with no effect. The name comes from dbt_project.yml."""


class CosmosArguments(Kubernetes):
    install_deps: bool | None = None
    """Accepted with no effect. Packages are installed when the image is built."""
    full_refresh: bool = False
    """Whether tasks pass `--full-refresh` to `dbt build`."""
    dbt_executable_path: str | None = None
    """The dbt program that tasks start, unless an `execution_script` is set."""
    dbt_cmd_global_flags: list[str] = []
    """Flags that tasks put before dbt's subcommand."""
    dbt_cmd_flags: list[str] = []
    """Flags that tasks add to `dbt build` and `dbt test`."""
    retry_on_failure: bool | None = None
    """Accepted with no effect. `retries` decides."""
    vars: Vars = {}
    """dbt variables. Each replaces the one of its name in dbt.yml."""


# The keys of `operator_args` that are about dbt and not about the pod.
COSMOS_DBT_KEYS = CosmosArguments.model_fields.keys() - Kubernetes.model_fields.keys()


class CosmosExecution(Section):
    passes = frozenset({"invocation_mode", "test_indirect_selection", "virtualenv_dir"})
    dbt_executable_path: str | None = None
    """The dbt program that tasks start, unless `operator_args` or an `execution_script` names one."""


class Cosmos(Section):
    passes = frozenset({"load_mode"})
    operator_args: CosmosArguments | None = None
    """Settings that are laid over k8s.yml, and dbt's flags."""
    execution_config: CosmosExecution | None = None
    """Cosmos's execution settings, of which only `dbt_executable_path` has an effect."""


class NodeMeta(Section):
    """`meta.dagship` of a model, seed, snapshot or source."""

    pool: str | None = None
    pool_slots: Count | None = None
    queue: str | None = None
    priority_weight: int | None = None
    retries: Count | None = None
    retry_delay: Duration | None = None
    execution_timeout: Duration | None = also("execution_timeout", "timeout")
    resources: Resources | None = None
    airbyte: OneOrMore[str] = []
    dry_run: bool = True
    """`false` leaves the node out of dry runs."""
