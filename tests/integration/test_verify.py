"""`verify` in real Airflow: starting ahead, matching an environment's packages, and building pods."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from dagship.errors import BadInput
from dagship.project import Project
from dagship.stages import verify
from tests.rig.airflow import OLD_PROVIDER
from tests.rig.samples import IN_PODS, PLAIN_DBT, airbyte_files, dag_file, from_manifest, node

POD_OPERATOR = "operator: airflow.providers.cncf.kubernetes.operators.pod.KubernetesPodOperator\nimage: x\n"
ON_COMPOSER = {
    "config/base/airflow.yml": "installed_packages: composer.txt",
    "composer.txt": f"""
        Package                                  Version
        ---------------------------------------- ---------------
        apache-airflow                           2.11.1+composer
        apache-airflow-providers-cncf-kubernetes {OLD_PROVIDER}
        apache-airflow-providers-common-compat   1.11.0
        apache-airflow-providers-google          19.0.0
        google-private-package                   1.0
        pendulum                                 3.0.0
        SQLAlchemy                               0.1.0
        """,
}


@pytest.fixture
def children(monkeypatch):
    """The probes that were started."""
    started = []

    class Recorded(subprocess.Popen):
        def __init__(self, argv, **options):
            super().__init__(argv, **options)
            if "process_group" in options:
                started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return started


def test_verify_uses_the_airflow_that_was_started_ahead_in_silence(project, children, capfd):
    project.write({"dags/mine.py": "from helpers import NAME\n" + dag_file("mine"), "dags/helpers.py": "NAME = 1"})
    opened = Project.open(project.root, "local")
    with ExitStack() as stack:
        verify.start_ahead(opened, stack)
        assert [child.poll() for child in children] == [None]
        assert "loads 1 DAG" in verify.run(opened).detail
    assert [child.returncode for child in children] == [0]
    assert capfd.readouterr() == ("", "")


def test_what_was_started_ahead_ends_on_ctrl_c(project, children):
    opened = Project.open(project.write({"dags/mine.py": dag_file("mine")}).root, "local")
    with pytest.raises(KeyboardInterrupt), ExitStack() as stack:
        verify.start_ahead(opened, stack)
        raise KeyboardInterrupt
    assert [child.returncode for child in children] == [-9]


@pytest.mark.parametrize(
    ("config", "python", "said"),
    [("airflow_version: 2.0.99", None, "cannot install"), ("{}", "/no/python", "not on PATH")],
)
def test_a_failure_ahead_is_reported_by_verify(project, config, python, said):
    project.write({"dags/mine.py": dag_file("mine"), "config/base/airflow.yml": config})
    opened = Project.open(project.root, "local")
    with ExitStack() as stack:
        verify.start_ahead(opened, stack, python)
        with pytest.raises(BadInput, match=said):
            verify.run(opened, python)


def test_a_package_list_decides_the_versions_and_only_what_is_needed_is_installed(project, dbt):
    check = """
        from importlib.metadata import distributions
        from airflow import DAG

        installed = {package.name: package.version for package in distributions()}
        assert installed["apache-airflow-providers-common-compat"] == "1.11.0" and installed["pendulum"] == "3.0.0"
        assert not {"apache-airflow-providers-google", "apache-airflow-providers-airbyte"} & installed.keys()
        """
    ran = project.write(PLAIN_DBT | IN_PODS | ON_COMPOSER | {"dags/check.py": check}).run("verify")
    assert f"Airflow 2.11.1 loads 1 DAG with cncf-kubernetes {OLD_PROVIDER}, as in composer.txt" in ran.out


def test_an_argument_that_the_environments_provider_lacks_is_red_wherever_it_is_set(project, dbt):
    task = POD_OPERATOR + "on_kill_action: keep_pod"
    project.write(
        PLAIN_DBT | IN_PODS | {"config/base/k8s.yml": "namespace: a\non_kill_action: keep_pod", "dags/d/t.yml": task}
    )
    assert "loads 2 DAGs with cncf-kubernetes 1" in project.run("verify").out
    defaults = "installed_packages: composer.txt\ndefault_args:\n  durable: yes"
    errors = project.write(ON_COMPOSER | {"config/base/airflow.yml": defaults}).run("verify", code=1).err
    assert f'k8s.yml:2: KubernetesPodOperator takes no "on_kill_action" in version {OLD_PROVIDER}' in errors
    assert 'airflow.yml:3: KubernetesPodOperator takes no "durable"' in errors
    assert 'dags/d/t.yml:3: KubernetesPodOperator takes no "on_kill_action"' in errors


@pytest.mark.parametrize(
    ("files", "package"),
    [
        (airbyte_files("http://127.0.0.1:1"), "apache-airflow-providers-airbyte"),
        ({"dags/mine.py": "from airflow.providers.slack.hooks import slack"}, "apache-airflow-providers-slack"),
        (
            {"dags/mine.py": "", "config/local/airflow.yml": "airflow_packages: Dag_Factory>=1"},
            "dag-factory",
        ),
    ],
)
def test_what_the_environment_lacks_is_red_and_is_not_installed(project, children, files, package):
    ran = project.write(ON_COMPOSER | files).run("verify", code=1)
    assert f"airflow.yml:1: the DAGs need {package}, which composer.txt does not list" in ran.err
    assert f"--update-pypi-package {package}" in ran.err
    assert children == []


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"config/local/airflow.yml": "airflow_version: 2.1"}, "local/airflow.yml:1: airflow_version is 2.1, but"),
        ({"composer.txt": "apache-airflow-providers-ftp==3.0.0"}, "does not give Airflow's own version"),
        ({"config/local/airflow.yml": "installed_packages: no.txt"}, "local/airflow.yml:1: there is no file no.txt"),
        ({"composer.txt": "apache-airflow==2.11.1\napache-airflow-providers-ftp==999"}, "cannot install the listed"),
    ],
)
def test_a_list_that_cannot_be_matched_is_refused(project, files, said):
    assert said in project.write(ON_COMPOSER | {"dags/mine.py": dag_file("mine")} | files).run("verify", code=2).err


def test_a_given_python_must_match_the_list(project, airflow3):
    project.write(ON_COMPOSER | {"dags/mine.py": dag_file("mine")})
    errors = project.run("verify", "--python", airflow3.python, code=1).err
    assert "this Python has apache-airflow 3.3.1, but the environment has 2.11.1" in errors


def verify_pods(project, airflow, settings_by_dag):
    """What verify says of one pod DAG for each k8s.yml. They are loaded together, since Airflow is slow to start."""
    files = {}
    for name, k8s in settings_by_dag.items():
        project.write(
            IN_PODS
            | {"config/base/k8s.yml": k8s, "config/base/airflow.yml": f"dag: {{dag_id: {name}, schedule: '@daily'}}"}
        )
        from_manifest(project, node("a"))
        files[f"dags/{name}.py"] = (project / f"build/local/dags/{name}.py").read_bytes()
    project.write(files | {"config/base/execution_env.yml": None})
    return project.run("verify", "--python", airflow.python, code=None)


def test_verify_builds_each_pod_and_reports_what_would_fail_at_run_time(project, airflow):
    cases = {
        "label": ("labels: {run: '{{ ts }}'}", "'2026-01-15T00:00:00+00:00' in metadata.labels.run must be"),
        "name": ("name: my pod", "alphanumeric"),
        "namespace": ("namespace: Data_Team", "'Data_Team' in metadata.namespace"),
        "memory": ("resources: {limits: {memory: 2GB}}", "2GB"),
        "request": ("resources: {limits: {cpu: 500m}, requests: {cpu: 1}}", "over the limit of 500m"),
        "secret": ("secrets: [{deploy_type: env, deploy_target: A, secret: db_keys, key: k}]", "'db_keys'"),
        "target": ("secrets: [{deploy_type: env, secret: s, key: k}]", "`deploy_target` should not be None"),
        "path": ("secrets: [{deploy_type: volume, secret: s}]", "mount"),
        "mount": ("volume_mounts: [{name: v, mount_path: /v}]", 'there is no volume "v"'),
        "number": ("poll_interval: 5s", '"poll_interval" must be a number'),
        "macro": ("envs: {A: '{{ var.value.a }} {{ macros.ds_add(ds) }}'}", "ds_add() missing"),
        "param": ("envs: {A: '{{ params.days }}'}", "no attribute 'days'"),
    }
    ran = verify_pods(project, airflow, {name: k8s for name, (k8s, _) in cases.items()})
    assert ran.code == 1
    for name, (_, said) in cases.items():
        assert said in ran.err.partition(f" {name} / a: ")[2].partition("\ndags/")[0], ran.err


def test_what_only_a_real_run_knows_is_not_looked_up_and_is_no_fault(project, airflow):
    k8s = """
        kubernetes_conn_id: only_in_production
        config_file: /only/on/the/worker
        do_xcom_push: yes
        namespace: "{{ var.value.namespace }}"
        labels: {day: "{{ ds }}", who: "{{ dag_run.conf['who'] }}"}
        envs: {A: "{{ conn.db.host }}", B: "{{ macros.plugin.f(ti.xcom_pull('x')) }}", C: "{{ macros.ds_add(ds, 1) }}"}
        resources: {limits: {memory: "{{ var.json.sizes.large }}"}, requests: {memory: 1Gi}}
        """
    mine = """
        from airflow import DAG
        from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator as Pod

        with DAG("mine", schedule=None):
            first = Pod(task_id="a", image="x", cmds=["{% if var.value.x %}{{ params.given }}{% endif %}"])
            Pod(task_id="b", image="x", env_vars={"A": first.output})
        """
    project.write({"dags/mine.py": mine})
    ran = verify_pods(
        project, airflow, {"a": k8s, "b": "pod_template_file: /p.yml\nvolume_mounts: [{name: v, mount_path: /v}]"}
    )
    assert "loads 3 DAGs" in ran.out, ran.text


def test_a_fault_of_every_pod_is_reported_once_at_its_line(project, dbt):
    meta = "{{ config(meta={'dagship': {'resources': {'limits': {'cpu': 2}}}}) }} select 1"
    project.write(PLAIN_DBT | IN_PODS | {"config/base/k8s.yml": "labels:\n  team: Data Team", "models/c.sql": meta})
    project.write({"dags/d/t.yml": POD_OPERATOR + "labels: {a: b c}"})
    errors = project.run("verify", code=1).err
    assert errors.count("config/base/k8s.yml:2: Kubernetes refuses the pod: 'Data Team' in metadata.labels.team") == 1
    assert "dags/d/t.yml:1: d / t: Kubernetes refuses the pod: 'b c'" in errors


def test_pods_get_ten_minutes_to_start_unless_config_says_otherwise(project, airflow3, tmp_path):
    configs = {
        "default": {},
        "shared": {"default_args": {"startup_timeout_seconds": 40}},
        "own": {"default_args": {"startup_timeout_seconds": 40}},
    }
    for name, config in configs.items():
        k8s = "startup_timeout_seconds: 30" if name == "own" else "{}"
        airflow_yml = json.dumps(config | {"dag": {"dag_id": name}})
        project.write(IN_PODS | {"config/base/k8s.yml": k8s, "config/base/airflow.yml": airflow_yml})
        from_manifest(project, node("a"))
        (project / f"build/local/dags/{name}.py").rename(tmp_path / f"{name}.py")
    code = "answer = {name: dag.get_task('a').start({}).startup_timeout_seconds for name, dag in dags.items()}"
    assert airflow3.evaluate(tmp_path, code) == {"default": 600, "shared": 40, "own": 30}
