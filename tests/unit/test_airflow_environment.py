"""What DAGs need of Airflow, and the lists of what an environment has."""

import textwrap

import pytest

from dagship.engines import airflow_packages
from dagship.errors import BadInput
from dagship.graph import needs
from dagship.project import Project, graph
from tests.rig.samples import IN_PODS, airbyte_files, manifest, node

KUBERNETES = "apache-airflow-providers-cncf-kubernetes"
PIP_LIST = f"""\
Executing within the following Kubernetes cluster namespace: composer-2-9-1
Package                                  Version         Editable project location
---------------------------------------- --------------- -------------------------
apache-airflow                           2.11.1+composer /opt/airflow
{KUBERNETES} 10.11.1
PyYAML                                   6.0.2

[notice] A new release of pip is available: 24.0 -> 25.1
"""
LISTS = {
    "pip list": PIP_LIST.encode(),
    "PowerShell": PIP_LIST.replace("\n", "\r\n").encode("utf-16"),
    "pip freeze": f"""\
-e git+https://git.example/x.git@1#egg=x
apache-airflow @ file:///tmp/apache_airflow-2.11.1%2Bcomposer-py3-none-any.whl#sha256=00
{KUBERNETES.replace("-", "_")}==10.11.1  # kept back
PyYAML==6.0.2 ; python_version >= "3.9"
""".encode(),
    "pipdeptree": f"""\
Warning!!! Possibly conflicting dependencies found:
* apache-airflow==2.11.1+composer
------------------------------------------------------------------------
{KUBERNETES}==10.11.1
├── apache-airflow [required: >=2.11.0,<4, installed: 2.11.1+composer]
│   └── PyYAML [required: Any, installed: 6.0.2]
""".encode(),
}


@pytest.mark.parametrize("form", LISTS)
def test_each_form_of_a_package_list_gives_the_same_versions(tmp_path, form):
    (tmp_path / "list").write_bytes(LISTS[form])
    listed = airflow_packages.read(tmp_path / "list")
    assert listed.versions == {"apache-airflow": "2.11.1", KUBERNETES: "10.11.1", "pyyaml": "6.0.2"}
    assert listed.is_complete


def test_airflows_constraints_do_not_say_what_else_is_installed(tmp_path):
    (tmp_path / "list").write_text("#\n# This constraints file was automatically generated on\napache-airflow==2.11.1")
    assert not airflow_packages.read(tmp_path / "list").is_complete


@pytest.mark.parametrize(
    ("text", "said", "line"),
    [
        (f"apache-airflow==2.11.1\n{KUBERNETES}>=10", "no exact version", 2),
        ("apache-airflow==2.11.1\n\napache-airflow 3.3.1", "both 2.11.1 and 3.3.1", 3),
        ("ERROR: (gcloud.composer.environments.list-packages) PERMISSION_DENIED", "neither Airflow nor", 1),
        ("", "neither Airflow nor", 1),
    ],
)
def test_a_list_that_could_be_misread_is_refused_at_its_line(tmp_path, text, said, line):
    (tmp_path / "list").write_text(text)
    with pytest.raises(BadInput, match=said) as raised:
        airflow_packages.read(tmp_path / "list")
    assert raised.value.problems[0].where.line == line


def needs_of(project):
    built = graph.read(Project.open(project.root, "local"), None, project / "manifest.json")
    return needs.of(built.dags, built.handwritten)


def test_tasks_on_the_worker_need_nothing(project):
    assert needs_of(project.write(manifest(node("a")))) == needs.Needs()


def test_generated_dags_need_their_providers_connections_variables_and_pools(project):
    project.write(manifest(node("a")) | IN_PODS | airbyte_files("http://127.0.0.1:1"))
    project.write(
        {
            "config/base/airflow.yml": "failure_handlers: [{type: slack, connection_id: alerts}]",
            "config/base/k8s.yml": "pool: dbt\nkubernetes_conn_id: gke\nenvs: {A: '{{ conn.db.host }}'}",
            "config/base/dbt.yml": "vars: {a: '{{ var.value.day }}', b: \"{{ var.value.get('optional', 1) }}\"}",
            "dags/d/t.yml": "operator: airflow.operators.http_operator.SimpleHttpOperator\nhttp_conn_id: api",
        }
    )
    built = graph.read(Project.open(project.root, "local"), "registry.example/shop:1", project / "manifest.json")
    assert needs.of(built.dags, built.handwritten) == needs.Needs(
        providers=("apache-airflow-providers-airbyte", KUBERNETES, "apache-airflow-providers-http"),
        connections=("airbyte_connection_id", "alerts", "api", "db", "gke"),
        variables=("day",),
        pools=("dbt",),
    )


def test_hand_written_files_need_what_they_use_and_not_what_they_mention():
    code = """
        from airflow.providers import google
        from airflow.providers.microsoft.azure.hooks import wasb
        from airflow.providers.standard.operators.bash import BashOperator
        # from airflow.providers.amazon import aws
        try:
            import airflow.providers.openlineage
        except ImportError:
            pass

        @task.kubernetes(image="x", pool="small", default_args={"gcp_conn_id": "gcp"}, conn_id="{{ params.c }}")
        def f():
            return Variable.get("needed"), Variable.get("optional", default_var=1), Hook.get_connection("db")
        """
    files = {"a.py": textwrap.dedent(code).encode(), "q.sql": b"select {{ var.json['limits'].rows }}, conn.id"}
    assert needs.of([], files) == needs.Needs(
        providers=(KUBERNETES, "apache-airflow-providers-google", "apache-airflow-providers-microsoft-azure"),
        connections=("db", "gcp"),
        variables=("limits", "needed"),
        pools=("small",),
    )
