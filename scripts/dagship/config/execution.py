"""execution_env.yml, k8s.yml and bash.yml: where the engine's tasks run."""

from typing import Any, Literal

from pydantic import field_validator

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
    repository: str | None = None
    """Where the image is pushed, without a tag."""
    tag: Text = IMAGE_TAG
    """The image's tag. `<IMAGE_TAG>` stands for the hash of its inputs. A fixed tag is set at deploy."""
    build: bool = True
    """Whether dagship builds the image. With `no`, tasks run `repository:tag` as someone else built it."""
    base: str | None = None
    """An image that replaces the base image of dagship's Dockerfile."""
    include: OneOrMore[str] = []
    """More files for the image, as .gitignore patterns."""
    build_args: dict[str, Text] = {}
    """Values for the Dockerfile's `ARG`s. They must not be secrets."""


class Execution(Section):
    type: Literal["k8s", "bash"] | None = None
    """Whether the engine's tasks run in pods or on the worker. Default: `k8s` where an image is set."""
    image: Image | None = None
    """The image that the pods run."""
    execution_script: str | None = None
    """The command that starts dbt in a task, in place of `dbt --no-write-json`."""


class Bash(Section):
    execution_script: str | None = None
    """The command that starts dbt on the worker. It wins over that of execution_env.yml."""
    envs: dict[str, Text] = {}
    """Variables that tasks get on top of the worker's environment."""


class Secret(Section):
    deploy_type: Literal["env", "volume"]
    """Whether the pod gets the secret as variables or as files."""
    deploy_target: str | None = None
    """The variable's name or the mount path. With `env` and without it, every key becomes a variable."""
    secret: Text
    """The name of the Secret, in the pod's namespace."""
    key: Text | None = None
    """The key of the Secret that holds the variable's value."""


class Toleration(Section):
    key: Text | None = None
    """The key of the taint that is tolerated. Without it, `Exists` tolerates every taint."""
    operator: Literal["Equal", "Exists"] | None = None
    """Whether the taint's value must equal `value` (the default) or may be any."""
    value: Text | None = None
    """The taint's value, for `Equal`."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The effect of the taint that is tolerated. Default: any."""
    toleration_seconds: int | None = also("toleration_seconds", "tolerationSeconds")
    """Seconds that the pod may stay on a node with a `NoExecute` taint. Default: no limit."""


class Resources(Section):
    limits: dict[str, Text] | None = also("limits", "limit")
    """The most that the container may use, like `{cpu: 1, memory: 2Gi}`."""
    requests: dict[str, Text] | None = None
    """What Kubernetes reserves for the container, like `{cpu: 500m, memory: 1Gi}`."""
    node_selector: dict[str, Text] | None = also("node_selector", "node_selectors")
    """Labels that the pod's node must have, laid over the pod's own `node_selector`."""
    tolerations: list[Toleration] | None = None
    """Taints that the pod's node may have, added to the pod's own `tolerations`."""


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
    """The pod's namespace. Default with a `gs://` `dags_path`: Composer's, `composer-user-workloads`."""
    envs: dict[str, Text] = also("envs", "env_vars", default={})
    """The pod's environment variables, which `compile` sees too."""
    secrets: list[Secret] = []
    """Kubernetes Secrets that the pod gets as variables or volumes."""
    resources: Resources | None = also("resources", "container_resources")
    """The container's CPU and memory, and the nodes on which it may run."""
    node_selector: dict[str, Text] | None = also("node_selector", "node_selectors")
    """Labels that the pod's node must have."""
    tolerations: list[Toleration] | None = None
    """Taints that the pod's node may have."""
    labels: dict[str, Text] | None = None
    """The pod's Kubernetes labels."""
    annotations: dict[str, Text] | None = None
    """The pod's Kubernetes annotations."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    """When the node pulls the image."""
    image_pull_secrets: Words | None = None
    """The names of the Secrets with which the node pulls the image, as a list or with commas."""
    service_account_name: Text | None = None
    """The Kubernetes service account that the pod runs as. Default: the namespace's `default`."""
    is_delete_operator_pod: bool | None = None
    """The older form of `on_finish_action`: `yes` is `delete_pod`, and `no` is `keep_pod`."""
    on_finish_action: Literal["delete_pod", "delete_succeeded_pod", "delete_active_pod", "keep_pod"] | None = None
    """What becomes of the pod when the task ends. Airflow's default: `delete_pod`."""
    deferrable: bool | None = None
    """Whether the task waits for its pod in Airflow's triggerer, which frees its worker slot."""
    startup_timeout_seconds: Count | None = None
    """Seconds that a pod may take to start. Default: 600."""
    kubernetes_conn_id: str | None = None
    """The Airflow connection to the cluster. Airflow's default: `kubernetes_default`."""
    config_file: str | None = None
    """The path of a kubeconfig on the worker. Default in Composer's namespace: Composer's."""
    in_cluster: bool | None = None
    """Whether the worker uses the cluster that it runs in, with its own service account."""
    cluster_context: Text | None = None
    """The context of the kubeconfig that is used. Default: its current one."""
    pod_template_dict: dict[str, Free] | None = None
    """A pod's manifest to start from. The other settings are laid over it."""

    @classmethod
    def respelled(cls, lower: Map, upper: Map) -> Map:
        """Also remove from `lower` what would win over `upper` because it is written in another place.

        `on_finish_action` wins over `is_delete_operator_pod`, and a label of `resources.node_selector` over the same
        label of `node_selector`.
        """
        copy = super().respelled(lower, upper)
        if upper.get("is_delete_operator_pod") is not None:
            copy.pop("on_finish_action", None)
        selectors = cls.spellings()["node_selector"]
        upper_labels: list[str] = []
        for name in selectors:
            if isinstance(upper.get(name), Map):
                upper_labels += upper[name]
        for name in cls.spellings()["resources"]:
            if upper_labels and isinstance(copy.get(name), Map):
                resources = copy[name].only(copy[name])
                for selector in selectors:
                    if isinstance(resources.get(selector), Map):
                        resources[selector] = resources[selector].without(*upper_labels)
                copy[name] = resources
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
