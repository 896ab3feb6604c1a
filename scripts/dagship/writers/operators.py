"""Where an operator's class lives on Airflow 3 and on Airflow 2.11."""

import re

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
