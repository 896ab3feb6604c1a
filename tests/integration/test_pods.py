"""Pod tasks against a real kube-apiserver, beside the plain KubernetesPodOperator."""

import json
import signal
import time

import pytest

from tests.rig import tools
from tests.rig.samples import DIGEST, IN_PODS, from_manifest, node

pytestmark = pytest.mark.full
IMAGE = f"registry.example/shop@{DIGEST}"
K8S = """
image_pull_policy: IfNotPresent
service_account_name: dbt
image_pull_secrets: pull
labels: {team: data, day: "{{ ds }}"}
annotations: {note: "{{ not_airflows }}"}
envs: {COUNTRY: no, DAY: "{{ ds }}"}
secrets:
  - {secret: keys, deploy_type: env, deploy_target: PASSWORD, key: password}
is_delete_operator_pod: false
resources:
  limit: {memory: 1024M, cpu: 2}
  requests: {cpu: 100m}
  node_selectors: {pool: dbt}
  tolerations: [{key: pool, operator: Equal, value: dbt, effect: NoExecute, toleration_seconds: 30}]
volumes: [{name: scratch, empty_dir: {medium: Memory}}]
volume_mounts: [{name: scratch, mount_path: /scratch}]
"""
PLAIN = """
import json
from airflow import DAG
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.secret import Secret
from kubernetes.client import models as k8s

with DAG("plain", schedule=None):
    KubernetesPodOperator(
        task_id="a", image_pull_policy="IfNotPresent", service_account_name="dbt",
        image_pull_secrets=[k8s.V1LocalObjectReference(name="pull")],
        labels={"team": "data", "day": "{{ ds }}"}, annotations={"note": "{% raw %}{{ not_airflows }}{% endraw %}"},
        env_vars={"COUNTRY": "no", "DAY": "{{ ds }}"}, secrets=[Secret("env", "PASSWORD", "keys", "password")],
        on_finish_action="keep_pod", node_selector={"pool": "dbt"},
        container_resources=k8s.V1ResourceRequirements(limits={"memory": "4Gi", "cpu": "2"}, requests={"cpu": "100m"}),
        tolerations=[k8s.V1Toleration(key="pool", operator="Equal", value="dbt", effect="NoExecute", toleration_seconds=30)],
        volumes=[k8s.V1Volume(name="scratch", empty_dir=k8s.V1EmptyDirVolumeSource(medium="Memory"))],
        volume_mounts=[k8s.V1VolumeMount(name="scratch", mount_path="/scratch")],
        **OTHERS,
    )
"""


@pytest.fixture
def build(project, cluster):
    def build(k8s="", *nodes):
        common = {
            "namespace": cluster.namespace,
            "config_file": str(cluster.config_file),
            "in_cluster": False,
            "get_logs": False,
        }
        common |= {"startup_check_interval_seconds": 1, "poll_interval": 1}
        project.write(
            IN_PODS
            | {"config/base/k8s.yml": k8s + "".join(f"\n{key}: {json.dumps(value)}" for key, value in common.items())}
        )
        from_manifest(project, *(nodes or [node("a")]), arguments=["--image", IMAGE])
        return project / "build/local/dags", common

    return build


def comparable(pod):
    spec, metadata = pod["spec"], pod["metadata"]
    spec["volumes"] = [volume for volume in spec["volumes"] if not volume["name"].startswith("kube-api-access")]
    spec["containers"][0]["volumeMounts"].pop()
    return (
        spec,
        metadata["annotations"],
        {key: value for key, value in metadata["labels"].items() if key not in ("dag_id", "run_id")},
    )


def test_the_pod_is_what_the_plain_operator_would_create(project, build, cluster, airflow):
    project.write({"config/base/dbt.yml": "vars: {day: '{{ ds }}', cost: '$(5) or $$'}"})
    folder, common = build(K8S, node("a", meta={"dagship": {"resources": {"limits": {"memory": "4Gi"}}}}))
    # Kubernetes turns $$ back into $ when it starts the container.
    command = [part.replace("$(5) or $$", "$$(5) or $$$") for part in project.tasks()["a"]["command"]]
    (folder / "plain.py").write_text(PLAIN.replace("OTHERS", repr(common | {"image": IMAGE, "cmds": command})))
    child = airflow.start(folder, {"dag": "shop", "date": "2026-03-04"}, {"dag": "plain", "date": "2026-03-04"})
    pods = {}
    for name in ("shop", "plain"):
        pods[name] = tools.until(
            lambda name=name: [pod for pod in cluster.pods() if pod["metadata"]["labels"]["dag_id"] == name], name
        )[0]
        cluster.set_state(pods[name], 0)
    assert [run["state"] for run in airflow.finish(child)] == ["success", "success"]
    assert comparable(pods["shop"]) == comparable(pods["plain"])
    assert '{"cost": "$$(5) or $$$", "day": "2026-03-04"}' in pods["shop"]["spec"]["containers"][0]["command"]
    assert "PodOperator.execute cannot be called" not in airflow.log


@pytest.mark.parametrize("deferrable", [False, True])
def test_success_and_failure_reach_the_task_and_pods_are_removed(build, cluster, airflow, deferrable):
    folder, _ = build(f"deferrable: {deferrable}", node("a"), node("b", "a"), node("c", "b"))
    child = airflow.start(folder, {"dag": "shop"})
    for task, code in (("a", 0), ("b", 2)):
        pod = cluster.wait_for(task)
        cluster.set_state(pod)
        time.sleep(3)
        cluster.set_state(pod, code)
    assert airflow.finish(child)[0]["tasks"] == {"a": "success", "b": "failed", "c": "upstream_failed"}, airflow.log[
        -5000:
    ]
    assert cluster.pods() == []
    assert ("Checking pod" in airflow.log) == deferrable


def test_a_killed_task_deletes_its_pod(build, cluster, airflow):
    # With keep_pod only on_kill, and not the clean-up after the run, deletes it.
    folder, _ = build("on_finish_action: keep_pod")
    child = airflow.start(folder, {"dag": "shop"})
    cluster.set_state(cluster.wait_for("a"))
    time.sleep(2)
    child.send_signal(signal.SIGTERM)
    tools.until(lambda: not cluster.pods(), "the pod to go", 30)
    child.kill(), child.wait()
    assert cluster.pods() == []


def test_a_task_whose_worker_died_reattaches_to_its_pod(build, cluster, airflow):
    folder, _ = build()
    run = {"dag": "shop", "date": "2026-03-04", "run_id": "same"}
    child = airflow.start(folder, run)
    pod = cluster.wait_for("a")
    cluster.set_state(pod)
    child.send_signal(signal.SIGKILL)
    child.wait()
    (airflow.home / "airflow.db").unlink()
    child = airflow.start(folder, run)
    tools.until(lambda: "Reusing existing pod" in airflow.log or len(cluster.pods()) > 1, "the second try")
    assert [found["metadata"]["uid"] for found in cluster.pods()] == [pod["metadata"]["uid"]]
    cluster.set_state(pod, 0)
    assert airflow.finish(child)[0]["state"] == "success"
