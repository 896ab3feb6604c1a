"""Each task runs in a Kubernetes pod, from the project's image."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dagship.config import pod_arguments
from dagship.config.execution import STARTUP_SECONDS
from dagship.config.jinja import map_text
from dagship.config.settings import Settings
from dagship.graph import templating
from dagship.graph.model import Constructed, Dag, Task, TaskClass

_SOURCE = Path(__file__).with_suffix(".py.in")
_OPERATOR = "airflow.providers.cncf.kubernetes.operators.pod.KubernetesPodOperator"
_SECRET = "airflow.providers.cncf.kubernetes.secret.Secret"
# The arguments of KubernetesPodOperator that Airflow renders, among those that config can set.
_RENDERED = frozenset(
    """annotations cluster_context config_file configmaps env_vars hostname kubernetes_conn_id labels name namespace
    node_selector pod_template_dict""".split()
)


@dataclass(frozen=True)
class Pods:
    image: str
    # The arguments of KubernetesPodOperator that all tasks share.
    arguments: Mapping[str, Any]

    has_project = True
    modules = ("kubernetes",)

    @classmethod
    def of(cls, settings: Settings, image: str) -> "Pods":
        return cls(image, pod_arguments.shared(settings))

    @property
    def arguments_for_airflow(self) -> Mapping[str, Any]:
        return {**self.arguments, "image": self.image}

    @property
    def settings_to_compare(self) -> object:
        return self.arguments

    def with_image(self, image: str) -> "Pods":
        return replace(self, image=image)

    def task_class(self, dag: Dag) -> TaskClass:
        return TaskClass(
            name="PodTask",
            source=_SOURCE.read_text(encoding="utf-8"),
            imports=frozenset({"import re", "from copy import deepcopy"}),
            constants={"IMAGE": templating.only_airflow(self.image), "POD": self._shared(dag)},
            own_settings={task.id: _as_templates(task.pod) for task in dag.engine_tasks if task.pod},
        )

    def as_operator(self, dag: Dag, task: Task) -> tuple[str, dict[str, Any]]:
        arguments = self._shared(dag) | _as_templates(task.pod)
        secrets = [Constructed(_SECRET, secret) for secret in arguments.pop("secrets", ())]
        arguments["image"] = templating.only_airflow(self.image)
        arguments["cmds"] = [*templating.program(task.program), *templating.selection(task.selection)]
        arguments["secrets"] = secrets
        return _OPERATOR, arguments | dict(task.arguments)

    def _shared(self, dag: Dag) -> dict[str, Any]:
        # An argument would beat the DAG's default_args, so ours is given only where they have none.
        if "startup_timeout_seconds" in dag.default_args:
            return _as_templates(self.arguments)
        return _as_templates({"startup_timeout_seconds": STARTUP_SECONDS, **self.arguments})


def _as_templates(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """In each argument that Airflow renders, all but its own expressions is kept as it was typed."""
    return {
        key: map_text(value, templating.only_airflow) if key in _RENDERED else value for key, value in arguments.items()
    }
