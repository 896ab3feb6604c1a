"""Where an operator's class lives on Airflow 3 and on Airflow 2.11, and what the most common ones take."""

import re
from collections.abc import Sequence
from functools import cache

from dagship.config.airflow import DefaultArguments

_STANDARD = "airflow.providers.standard."
# Modules that Airflow 3 moved into the standard provider, and older names for them.
_MOVED = {
    "operators": "bash branch datetime empty latest_only python smooth trigger_dagrun weekday".split(),
    "sensors": "bash date_time external_task filesystem python time_delta time_sensor weekday".split(),
}
_RENAMED_MODULES = {
    "airflow.operators.dummy": "airflow.operators.empty",
    "airflow.operators.dagrun": "airflow.operators.trigger_dagrun",
    "airflow.sensors.time": "airflow.sensors.time_sensor",
    "airflow.contrib.sensors.file": "airflow.sensors.filesystem",
    "airflow.contrib.operators.kubernetes_pod": "airflow.providers.cncf.kubernetes.operators.pod",
    "airflow.providers.cncf.kubernetes.operators.kubernetes_pod": "airflow.providers.cncf.kubernetes.operators.pod",
    "airflow.operators.http": "airflow.providers.http.operators.http",
}
_RENAMED_CLASSES = {"DummyOperator": "EmptyOperator", "SimpleHttpOperator": "HttpOperator"}
_MOVED_CLASSES = {
    "ExternalTaskSensor": "airflow.sensors.external_task",
    "TimeDeltaSensor": "airflow.sensors.time_delta",
    "TimeSensor": "airflow.sensors.time_sensor",
}
_OTHER_PAIRS = {"airflow.operators.email": "airflow.providers.smtp.operators.smtp"}


@cache
def homes(path: str) -> tuple[str, list[str]]:
    """The class's name, and the modules to try in order."""
    module, _, name = path.rpartition(".")
    if not module.startswith("airflow."):
        return name, [module]
    old = module.replace(_STANDARD, "airflow.")
    old = re.sub(r"(?<!time)_(operator|sensor)$", "", old)
    old = _MOVED_CLASSES.get(name, old) if old == "airflow.operators.sensors" else _RENAMED_MODULES.get(old, old)
    name = _RENAMED_CLASSES.get(name, name)
    _, kind, leaf = (*old.split(".", 2), "", "")[:3]
    if leaf in _MOVED.get(kind, ()):
        return name, [f"{_STANDARD}{kind}.{leaf.removesuffix('_sensor')}", old]
    if old in _OTHER_PAIRS:
        return name, [_OTHER_PAIRS[old], old]
    return name, [old if old in _RENAMED_MODULES.values() else module]


_EVERY_OPERATOR = frozenset(
    {
        *DefaultArguments.model_fields,
        *DefaultArguments.passes,
        "inlets",
        "outlets",
        "doc",
        "doc_json",
        "doc_yaml",
        "doc_rst",
    }
    | {f"on_{event}_callback" for event in ("execute", "failure", "retry", "skipped", "success")}
)
_OWN_ARGUMENTS = {
    "EmptyOperator": set(),
    "BashOperator": {
        "bash_command",
        "env",
        "append_env",
        "output_encoding",
        "skip_on_exit_code",
        "cwd",
        "output_processor",
    },
}


def arguments(name: str, modules: Sequence[str]) -> frozenset[str] | None:
    """None where only Airflow knows."""
    return (
        _EVERY_OPERATOR | _OWN_ARGUMENTS[name] if name in _OWN_ARGUMENTS and modules[0].startswith(_STANDARD) else None
    )
