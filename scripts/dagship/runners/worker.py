"""Each task runs as a process on Airflow's worker, which has the project."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dagship.config.jinja import map_text
from dagship.graph import templating
from dagship.graph.model import Dag, Task, TaskClass

_SOURCE = Path(__file__).with_suffix(".py.in")
_OPERATOR = "airflow.operators.bash.BashOperator"


@dataclass(frozen=True)
class Worker:
    # Where the worker has the project.
    folder: str
    envs: Mapping[str, str]

    has_project = False
    modules = ()

    @property
    def arguments_for_airflow(self) -> Mapping[str, Any]:
        return {"env": self.envs}

    @property
    def settings_to_compare(self) -> object:
        return self

    def with_image(self, image: str) -> "Worker":
        return self

    def task_class(self, dag: Dag) -> TaskClass:
        return TaskClass(
            name="WorkerTask",
            source=_SOURCE.read_text(encoding="utf-8"),
            imports=frozenset({"import os"}),
            constants={"FOLDER": self.folder, "ENVS": self._envs_as_templates()},
        )

    def as_operator(self, dag: Dag, task: Task) -> tuple[str, dict[str, Any]]:
        env, words = self._envs_as_templates(), []
        for index, part in enumerate([*templating.program(task.program), *templating.selection(task.selection)]):
            if "{{" in part or "$" in part:
                # What Airflow fills in goes through a variable, so that it stays text to the shell.
                env[f"DAGSHIP_ARGUMENT_{index}"] = part
                words.append(f'"$DAGSHIP_ARGUMENT_{index}"')
            else:
                words.append(shlex.quote(part))
        # Without the space, Airflow would take a command that ends in ".sh" for the name of a template.
        command = " ".join(words) + " "
        return _OPERATOR, {
            **task.arguments,
            "bash_command": command,
            "cwd": self.folder,
            "env": env,
            "append_env": True,
        }

    def _envs_as_templates(self) -> dict[str, str]:
        return dict(map_text(dict(self.envs), templating.only_airflow))
