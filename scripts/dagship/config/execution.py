"""execution_env.yml, k8s.yml and bash.yml: where the engine's tasks run."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from dagship.config.airflow import TaskArguments
from dagship.config.invalid import InvalidValue
from dagship.config.section import Count, Free, OneOrMore, Section, Text, Words, also
from dagship.config.tree import Map

IMAGE_TAG = "<IMAGE_TAG>"
# The operator's own 120 s are too few where a node must be added and the image pulled first.
STARTUP_SECONDS = 600
# KubernetesPodOperator's arguments that are Kubernetes objects, and their names in a pod's manifest.
POD_OBJECTS = {
    "affinity": "affinity",
    "dns_config": "dnsConfig",
    "host_aliases": "hostAliases",
    "init_containers": "initContainers",
    "security_context": "securityContext",
    "volumes": "volumes",
}
CONTAINER_OBJECTS = {
    "container_security_context": "securityContext",
    "env_from": "envFrom",
    "ports": "ports",
    "volume_mounts": "volumeMounts",
}


class Image(Section):
    repository: Annotated[str | None, Field(description="Where the image is pushed, without a tag")] = None
    tag: Annotated[
        Text, Field(description="<IMAGE_TAG> stands for the hash of the inputs; a fixed tag is set at deploy")
    ] = IMAGE_TAG
    build: Annotated[bool, Field(description="no: run repository:tag as someone else built it")] = True
    base: Annotated[str | None, Field(description="Replaces the base image of dagship's Dockerfile")] = None
    include: Annotated[OneOrMore[str], Field(description="More files for the image, as .gitignore patterns")] = []
    build_args: Annotated[dict[str, Text], Field(description="Dockerfile ARGs; never secrets")] = {}


class Execution(Section):
    type: Annotated[
        Literal["k8s", "bash"] | None, Field(description="Pods or the worker; default: k8s where an image is set")
    ] = None
    image: Image | None = None
    execution_script: Annotated[str | None, Field(description="The command that starts the engine")] = None


class Bash(Section):
    execution_script: Annotated[str | None, Field(description="The command that starts the engine")] = None
    envs: Annotated[dict[str, Text], Field(description="Added to the worker's environment")] = {}


class Secret(Section):
    deploy_type: Literal["env", "volume"]
    deploy_target: Annotated[str | None, Field(description="The variable's name or the mount path")] = None
    secret: Text
    key: Text | None = None


class Toleration(Section):
    key: Text | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: Text | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    toleration_seconds: int | None = also("toleration_seconds", "tolerationSeconds")


class Resources(Section):
    limits: dict[str, Text] | None = also("limits", "limit")
    requests: dict[str, Text] | None = None
    node_selector: dict[str, Text] | None = also("node_selector", "node_selectors")
    tolerations: list[Toleration] | None = None


class Kubernetes(TaskArguments):
    passes = TaskArguments.passes | frozenset(
        [
            *POD_OBJECTS,
            *CONTAINER_OBJECTS,
            *"""active_deadline_seconds automount_service_account_token base_container_name configmaps
            container_logs container_name_log_prefix_enabled dnspolicy durable get_logs hostname hostnetwork
            init_container_logs log_events_on_failure log_pod_spec_on_failure logging_interval name on_kill_action
            pod_template_file poll_interval priority_class_name random_name_suffix reattach_on_restart
            runtime_class_name schedule_timeout_seconds schedulername skip_on_exit_code
            startup_check_interval_seconds subdomain termination_grace_period termination_message_policy""".split(),
        ]
    )
    namespace: Text | None = None
    envs: Annotated[dict[str, Text], Field(description="The pod's environment, which `compile` sees too")] = also(
        "envs", "env_vars", default={}
    )
    secrets: Annotated[list[Secret], Field(description="Kubernetes secrets, as variables or volumes")] = []
    resources: Resources | None = also("resources", "container_resources")
    node_selector: dict[str, Text] | None = also("node_selector", "node_selectors")
    tolerations: list[Toleration] | None = None
    labels: dict[str, Text] | None = None
    annotations: dict[str, Text] | None = None
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    image_pull_secrets: Words | None = None
    service_account_name: Text | None = None
    is_delete_operator_pod: bool | None = None
    on_finish_action: Literal["delete_pod", "delete_succeeded_pod", "delete_active_pod", "keep_pod"] | None = None
    deferrable: bool | None = None
    startup_timeout_seconds: Annotated[
        Count | None, Field(description=f"How long a pod may take to start; default: {STARTUP_SECONDS}")
    ] = None
    kubernetes_conn_id: str | None = None
    config_file: str | None = None
    in_cluster: bool | None = None
    cluster_context: Text | None = None
    pod_template_dict: dict[str, Free] | None = None

    @classmethod
    def respelled(cls, lower: Map, upper: Map) -> Map:
        """Two settings can each be written in two places. The lower layer's gives way, wherever it stands."""
        copy = super().respelled(lower, upper)
        if upper.get("is_delete_operator_pod") is not None:
            copy.pop("on_finish_action", None)
        selectors = cls.spellings()["node_selector"]
        labels = [label for name in selectors if isinstance(upper.get(name), Map) for label in upper[name]]
        for name in cls.spellings()["resources"]:
            if labels and isinstance(copy.get(name), Map):
                resources = copy[name] = copy[name].without()
                for selector in selectors:
                    if isinstance(resources.get(selector), Map):
                        resources[selector] = resources[selector].without(*labels)
        return copy

    @field_validator("pod_template_dict")
    @classmethod
    def _is_a_pod(cls, template: dict[str, Any]) -> dict[str, Any]:
        spec = template.get("spec", {})
        containers = spec.get("containers", []) if isinstance(spec, dict) else None
        if not isinstance(containers, list) or not all(isinstance(item, dict) for item in containers):
            raise InvalidValue(
                "this is no pod", "Write `spec` as `key: value` pairs, with `containers` as a list of them."
            )
        return template
