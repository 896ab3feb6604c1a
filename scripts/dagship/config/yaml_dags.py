"""METADATA.yml, task files and decorators."""

from typing import Literal

from dagship.config.airflow import DagSettings, DefaultArguments, FailureHandler, Sensors
from dagship.config.section import Duration, OneOrMore, Section, Text


class Metadata(DagSettings):
    default_args: DefaultArguments | None = None
    """Defaults of the tasks in this folder and below. They may include `operator`."""
    failure_handlers: list[FailureHandler] | None = None
    """Messages that are sent when a task fails. Default: those of airflow.yml."""
    sensors: Sensors | None = None
    """How this DAG waits for others."""


class TaskFile(DefaultArguments):
    """The arguments whose type dagship knows. Any other goes to the operator as it is."""

    operator: str | None = None
    """The import path of the operator's class. Default: the one in the task defaults."""
    dependencies: OneOrMore[Text] = []
    """What the task waits for: a task of this folder by its name, and anything else by its path."""
    bash_command: Text | None = None
    """The command that a `BashOperator` runs."""
    env: dict[str, Text] | None = None
    """The environment variables of a `BashOperator`. They replace the worker's unless `append_env` is set."""
    env_vars: dict[str, Text] | None = None
    """The environment variables of an operator that takes them, such as `KubernetesPodOperator`."""
    labels: dict[str, Text] | None = None
    """The labels of an operator that takes them, such as a pod's."""
    execution_delta: Duration | None = None
    """How much earlier the run is that an `ExternalTaskSensor` waits for. A bare number is seconds."""
    delta: Duration | None = None
    """How long after the end of the run's interval a `TimeDeltaSensor` waits. A bare number is seconds."""


class Decorator(Section):
    is_open = True
    target_pattern: Text
    """An operator or a node's path: exact, as a glob or as a regular expression."""
    execution_rule: Literal["before", "after"]
