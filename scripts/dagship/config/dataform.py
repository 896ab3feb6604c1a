"""dataform.yml."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from dagship.config.dbt import Budget, ReviewAllow
from dagship.config.section import Duration, Text, Words


class Dataform(Budget):
    project: Annotated[Text | None, Field(description="The default Google project")] = None
    location: Annotated[Text | None, Field(description="BigQuery's location")] = None
    dataset: Annotated[Text | None, Field(description="The default dataset")] = None
    assertion_dataset: Text | None = None
    suffix: Annotated[
        Text | None, Field(pattern=r"^[A-Za-z0-9_]+$", description="Added to every dataset that is written")
    ] = None
    vars: Annotated[dict[str, Text], Field(description="Over those of the project's settings file")] = {}
    task_per: Annotated[
        Literal["action", "tag"] | None, Field(description="Default: tag where `tags` is set, else action")
    ] = None
    tags: Annotated[Words, Field(description="One task each; default: all the project's")] = []
    review_allow: ReviewAllow = []
    skip_dry_run: Annotated[
        Words, Field(description="Names of actions that dry runs leave out, and report as not checked")
    ] = []
    compile_timeout: Duration = timedelta(minutes=5)
    run_timeout: Annotated[Duration | None, Field(description="For each task; default: none")] = None
    cli_version: Annotated[
        str | None, Field(pattern=r"^\d+\.\d+\.\d+$", description="Default: one that matches the project's core")
    ] = None
    warehouse: Annotated[
        Literal["bigquery", "duckdb"] | None, Field(description="Where checks run; default: duckdb in local")
    ] = None

    @property
    def is_task_per_tag(self) -> bool:
        return self.task_per == "tag" or bool(self.tags and not self.task_per)
