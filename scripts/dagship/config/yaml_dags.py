"""METADATA.yml, task files and decorators."""

from typing import Annotated, Literal

from pydantic import Field

from dagship.config.airflow import DagSettings, DefaultArguments, FailureHandler, Sensors
from dagship.config.section import Duration, OneOrMore, Section, Text


class Metadata(DagSettings):
    default_args: Annotated[DefaultArguments | None, Field(description="Defaults of the tasks; `operator` too")] = None
    failure_handlers: Annotated[list[FailureHandler] | None, Field(description="Default: those of airflow.yml")] = None
    sensors: Annotated[Sensors | None, Field(description="How this DAG waits for others")] = None


class TaskFile(DefaultArguments):
    """The arguments whose type dagship knows. Any other goes to the operator as it is."""

    operator: Annotated[str | None, Field(description="The class's import path")] = None
    dependencies: Annotated[OneOrMore[Text], Field(description="Tasks of this folder by name; all else by path")] = []
    bash_command: Text | None = None
    env: dict[str, Text] | None = None
    env_vars: dict[str, Text] | None = None
    labels: dict[str, Text] | None = None
    execution_delta: Duration | None = None
    delta: Duration | None = None


class Decorator(Section):
    is_open = True
    target_pattern: Annotated[Text, Field(description="An operator or node path, exact, as a glob or as a regex")]
    execution_rule: Literal["before", "after"]
