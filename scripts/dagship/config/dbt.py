"""dbt.yml, cosmos.yml and what a dbt node says in its `meta`."""

from typing import Annotated

from pydantic import ByteSize, Field

from dagship.config.execution import Kubernetes, Resources
from dagship.config.section import Count, Duration, OneOrMore, Section, Vars, also

Version = Annotated[str, Field(pattern=r"^\d+\.\d+(\.\d+)?$"), Field(json_schema_extra={"type": ["string", "number"]})]

ReviewAllow = Annotated[
    OneOrMore[str],
    Field(description="Statements that a review may send although they could write outside it; * is any text"),
]


class Budget(Section):
    max_bytes: Annotated[
        ByteSize | None, Field(description="BigQuery: the most that one statement may read, like 50 GiB")
    ] = None
    price_per_tib: Annotated[float, Field(ge=0, description="BigQuery: US dollars a TiB, for estimates")] = 6.25


class Dbt(Budget):
    target: Annotated[str | None, Field(description="The target's name")] = None
    target_type: Annotated[
        str | None, Field(pattern=r"^\w+$", description="The adapter; <target_type>.yml holds the connection")
    ] = None
    review_target: Annotated[
        str | None, Field(description="The target's name in reviews outside production, if it must differ")
    ] = None
    review_allow: ReviewAllow = []
    review_skip_hooks: Annotated[
        OneOrMore[str], Field(description="Hooks that reviews leave out, as they are written; * is any text")
    ] = []
    profile_name: Annotated[str | None, Field(description="Replaces `profile` of dbt_project.yml")] = None
    vars: Annotated[Vars, Field(description="Passed to every dbt command")] = {}
    dbt_version: Annotated[
        Version | None, Field(description="Install this dbt and the adapter, in place of the dbt on PATH")
    ] = None
    python_packages: Annotated[
        OneOrMore[str], Field(description="More requirements for that installation and for the image")
    ] = []
    project_dir_path: Annotated[str | None, Field(description="Where the pod or worker has the project")] = None
    profile_dir_path: Annotated[str | None, Field(description="Where the pod or worker has profiles.yml")] = None
    dbt_project_name: Annotated[str | None, Field(description="Accepted from dp projects; no effect")] = None


class CosmosArguments(Kubernetes):
    install_deps: bool | None = None
    full_refresh: bool = False
    dbt_executable_path: str | None = None
    dbt_cmd_global_flags: list[str] = []
    dbt_cmd_flags: list[str] = []
    retry_on_failure: bool | None = None
    vars: Vars = {}


class CosmosExecution(Section):
    passes = frozenset({"invocation_mode", "test_indirect_selection", "virtualenv_dir"})
    dbt_executable_path: str | None = None


class Cosmos(Section):
    passes = frozenset({"load_mode"})
    operator_args: Annotated[CosmosArguments | None, Field(description="Laid over k8s.yml, plus dbt's flags")] = None
    execution_config: Annotated[CosmosExecution | None, Field(description="Only dbt_executable_path applies")] = None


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
    dry_run: Annotated[bool, Field(description="false leaves the node out of dry runs")] = True
