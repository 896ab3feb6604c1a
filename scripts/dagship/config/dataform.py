"""dataform.yml."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from dagship.config.dbt import Budget
from dagship.config.section import Duration, OneOrMore, Text, Words


class Dataform(Budget):
    project: Text | None = None
    """The default Google project. Default: that of the project's settings file."""
    location: Text | None = None
    """BigQuery's location, such as `EU`. Default: that of the project's settings file."""
    dataset: Text | None = None
    """The default dataset. Default: that of the project's settings file."""
    assertion_dataset: Text | None = None
    """The dataset for the views of assertions. Default: that of the project's settings file."""
    suffix: Annotated[Text | None, Field(pattern=r"^[A-Za-z0-9_]+$")] = None
    """Text that is added to the name of every dataset that is written."""
    vars: dict[str, Text] = {}
    """Compilation variables, laid over those of the project's settings file."""
    task_per: Literal["action", "tag"] | None = None
    """What one task runs. Default: `tag` where `tags` is set, else `action`."""
    tags: Words = []
    """The tags that each become one task. Default: all the project's."""
    review_allow: OneOrMore[str] = []
    """Statements that a review may send although they could write outside it. `*` stands for any text."""
    skip_dry_run: Words = []
    """Names of actions that dry runs leave out, and report as not checked."""
    compile_timeout: Duration = timedelta(minutes=5)
    """How long compiling may take. A bare number is seconds. Inside tasks it needs Dataform core 3."""
    run_timeout: Duration | None = None
    """How long each task's run may take, like `1h`. A bare number is seconds. Default: no limit."""
    cli_version: Annotated[str | None, Field(pattern=r"^\d+\.\d+\.\d+$")] = None
    """The version of Dataform's CLI. Default: one that matches the project's core."""
    warehouse: Literal["bigquery", "duckdb"] | None = None
    """Where checks run. Default: `duckdb` in `local`, else `bigquery`."""

    @property
    def is_task_per_tag(self) -> bool:
        if self.task_per:
            return self.task_per == "tag"
        return bool(self.tags)
