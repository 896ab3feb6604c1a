"""Where an operator's class lives on Airflow 3 and on Airflow 2.11, and what the most common ones take."""

import re
from collections.abc import Sequence
from functools import cache

from dagship.config.airflow import DefaultArguments

_STANDARD = "airflow.providers.standard."
# Airflow 3 moved these modules into the standard provider.
_MOVED = {
    "operators": "bash branch datetime empty latest_only python smooth trigger_dagrun weekday".split(),
    "sensors": "bash date_time external_task filesystem python time_delta time_sensor weekday".split(),
}
# These tables lead from an older name to the one that Airflow 2.11 uses.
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
# These classes were once in airflow.operators.sensors.
_MOVED_CLASSES = {
    "ExternalTaskSensor": "airflow.sensors.external_task",
    "TimeDeltaSensor": "airflow.sensors.time_delta",
    "TimeSensor": "airflow.sensors.time_sensor",
}
# Airflow 3 has these modules in a provider other than the standard one.
_IN_OTHER_PROVIDERS = {"airflow.operators.email": "airflow.providers.smtp.operators.smtp"}


@cache
def homes(path: str) -> tuple[str, list[str]]:
    """The class's name, and the modules to try in order."""
    module, _, name = path.rpartition(".")
    if not module.startswith("airflow."):
        return name, [module]
    # `old` becomes the module's name on Airflow 2.11, whichever name the task used.
    old = module.replace(_STANDARD, "airflow.")
    old = re.sub(r"(?<!time)_(operator|sensor)$", "", old)
    old = _RENAMED_MODULES.get(old, old)
    if old == "airflow.operators.sensors":
        old = _MOVED_CLASSES.get(name, old)
    name = _RENAMED_CLASSES.get(name, name)
    kind, _, leaf = old.removeprefix("airflow.").partition(".")
    if leaf in _MOVED.get(kind, ()):
        return name, [f"{_STANDARD}{kind}.{leaf.removesuffix('_sensor')}", old]
    if old in _IN_OTHER_PROVIDERS:
        return name, [_IN_OTHER_PROVIDERS[old], old]
    if old in _RENAMED_MODULES.values():
        return name, [old]
    return name, [module]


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
    """The names of the arguments that an operator takes, or None where only Airflow knows them."""
    if name in _OWN_ARGUMENTS and modules[0].startswith(_STANDARD):
        return _EVERY_OPERATOR | _OWN_ARGUMENTS[name]
    return None
