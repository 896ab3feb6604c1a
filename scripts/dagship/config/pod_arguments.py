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
# The keys inside these mappings are the user's own, so they keep their spelling.
_FREE_MAPS = {"matchLabels", "limits", "requests", "volumeAttributes", "labels", "annotations", "options"}
# Kubernetes' names for these fields are not plain camel case.
_IRREGULAR = {"downward_api": "downwardAPI", "host_ip": "hostIP"}


def task_defaults(settings: Settings) -> dict[str, Any]:
    """What k8s.yml says about tasks and not about pods, such as `retries`."""
    return {key: value for key, value in settings.k8s.given().items() if key in _TASK_KEYS}


def shared(settings: Settings) -> dict[str, Any]:
    """The arguments that every task's pod gets."""
    k8s = settings.k8s
    given = k8s.given(*_TASK_KEYS, "envs", "resources", "tolerations", "node_selector", "pod_template_dict")
    delete = given.pop("is_delete_operator_pod", None)
    if delete is not None:
        given.setdefault("on_finish_action", "delete_pod" if delete else "keep_pod")
    if k8s.secrets:
        given["secrets"] = [{"deploy_target": None} | secret.given() for secret in k8s.secrets]
    if settings.task_envs:
        given["env_vars"] = settings.task_envs
    if (settings.airflow.dags_path or "").startswith("gs://"):
        on_composer = given.setdefault("namespace", _COMPOSER_NAMESPACE) == _COMPOSER_NAMESPACE
        if on_composer and not _CLUSTER_KEYS & given.keys():
            given["config_file"] = _COMPOSER_CONFIG
    # These reach the pod through the template that `with_resources` makes.
    for key in (*POD_OBJECTS, *CONTAINER_OBJECTS, "image_pull_secrets"):
        given.pop(key, None)
    return dict(sorted((given | with_resources(settings, None)).items()))


def with_resources(settings: Settings, own: Resources | None) -> dict[str, Any]:
    """`node_selector` and `pod_template_dict`, with a task's `own` resources laid over those of k8s.yml.

    Kubernetes objects go in the pod template, because it is plain data and needs no class of the provider's.
    """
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
    arguments: dict[str, Any] = {}
    if selector:
        arguments["node_selector"] = selector
    template = k8s.pod_template_dict or {}
    if spec or container or template:
        container_name = given.get("base_container_name", "base")
        arguments["pod_template_dict"] = _over_template(template, spec, container, container_name)
    return arguments


def _over_template(
    template: dict[str, Any], spec: dict[str, Any], container: dict[str, Any], default_name: str
) -> dict[str, Any]:
    """A copy of a pod's manifest, with `spec` laid over its spec and `container` over its first container."""
    template_spec = template.get("spec", {})
    first, *others = template_spec.get("containers") or [{}]
    first = {"name": default_name} | first | container
    return template | {"spec": template_spec | spec | {"containers": [first, *others]}}


def _camel(value: Any) -> Any:
    """`value` with its keys in Kubernetes' camel case. They may be given in the Python client's snake case too."""
    if isinstance(value, list):
        return [_camel(item) for item in value]
    if not isinstance(value, dict):
        return value
    respelled = {}
    for key, item in value.items():
        name = _IRREGULAR.get(key) or re.sub(r"_([a-z])", lambda match: match[1].upper(), key)
        respelled[name] = item if name in _FREE_MAPS else _camel(item)
    return respelled
