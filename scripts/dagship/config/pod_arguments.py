"""k8s.yml as arguments of KubernetesPodOperator, in plain data."""

import re
from typing import Any

from dagship.config.airflow import TaskArguments
from dagship.config.execution import CONTAINER_OBJECTS, POD_OBJECTS, Resources, Toleration
from dagship.config.settings import Settings

_COMPOSER_NAMESPACE = "composer-user-workloads"
_COMPOSER_CONFIG = "/home/airflow/composer_kube_config"
_CLUSTER_KEYS = {"config_file", "in_cluster", "cluster_context", "kubernetes_conn_id"}
_TASK_KEYS = TaskArguments.model_fields.keys() | TaskArguments.passes
# Mappings whose keys are the user's own, and fields whose names are not plain camel case.
_FREE_MAPS = {"matchLabels", "limits", "requests", "volumeAttributes", "labels", "annotations", "options"}
_IRREGULAR = {"downward_api": "downwardAPI", "host_ip": "hostIP"}


def task_defaults(settings: Settings) -> dict[str, Any]:
    """What k8s.yml says about tasks and not about pods, such as `retries`."""
    return {key: value for key, value in settings.k8s.given().items() if key in _TASK_KEYS}


def shared(settings: Settings) -> dict[str, Any]:
    """The arguments that every task's pod gets."""
    k8s = settings.k8s
    given = k8s.given(*_TASK_KEYS, "envs", "resources", "tolerations", "node_selector", "pod_template_dict")
    if (delete := given.pop("is_delete_operator_pod", None)) is not None:
        given.setdefault("on_finish_action", "delete_pod" if delete else "keep_pod")
    if k8s.secrets:
        given["secrets"] = [{"deploy_target": None} | secret.given() for secret in k8s.secrets]
    if settings.task_envs:
        given["env_vars"] = settings.task_envs
    if (settings.airflow.dags_path or "").startswith("gs://"):
        on_composer = given.setdefault("namespace", _COMPOSER_NAMESPACE) == _COMPOSER_NAMESPACE
        if on_composer and not _CLUSTER_KEYS & given.keys():
            given["config_file"] = _COMPOSER_CONFIG
    for key in (*POD_OBJECTS, *CONTAINER_OBJECTS, "image_pull_secrets"):
        given.pop(key, None)
    return dict(sorted((given | with_resources(settings, None)).items()))


def with_resources(settings: Settings, own: Resources | None) -> dict[str, Any]:
    """Kubernetes objects go in a pod template, which needs no class of the provider's."""
    k8s = settings.k8s
    given = k8s.given()
    layers = [layer for layer in (k8s.resources, own) if layer]
    container = {name: _camel(given[key]) for key, name in CONTAINER_OBJECTS.items() if key in given}
    spec = {name: _camel(given[key]) for key, name in POD_OBJECTS.items() if key in given}
    selector = dict(k8s.node_selector or {})
    tolerations: list[Toleration] = list(k8s.tolerations or ())
    for layer in layers:
        selector |= layer.node_selector or {}
        tolerations += layer.tolerations or ()
        for key, amounts in layer.given("node_selector", "tolerations").items():
            container.setdefault("resources", {}).setdefault(key, {}).update(amounts)
    if tolerations:
        spec["tolerations"] = [_camel(toleration.given()) for toleration in tolerations]
    if k8s.image_pull_secrets:
        spec["imagePullSecrets"] = [{"name": name} for name in k8s.image_pull_secrets]
    result: dict[str, Any] = {"node_selector": selector} if selector else {}
    template = dict(k8s.pod_template_dict or {})
    if spec or container or template:
        first, *others = template.get("spec", {}).get("containers") or [{}]
        first = {"name": given.get("base_container_name", "base")} | first | container
        result["pod_template_dict"] = template | {
            "spec": template.get("spec", {}) | spec | {"containers": [first, *others]}
        }
    return result


def _camel(value: Any) -> Any:
    """Kubernetes' own spelling, from that or from the Python client's."""
    if isinstance(value, list):
        return [_camel(item) for item in value]
    if not isinstance(value, dict):
        return value
    names = {key: _IRREGULAR.get(key) or re.sub(r"_([a-z])", lambda match: match[1].upper(), key) for key in value}
    return {names[key]: item if names[key] in _FREE_MAPS else _camel(item) for key, item in value.items()}
