import json
from pathlib import Path

import pytest
import yaml

from dagship.engines.dbt import variables
from dagship.errors import BadInput
from dagship.project import Project
from tests.rig.samples import IN_PODS, PLAIN_DBT, airbyte_files

BIGQUERY = {
    "dbt_project.yml": "name: shop\nprofile: warehouse",
    "config/base/dbt.yml": "target: env_execution\ntarget_type: bigquery\nvars: {days: 7, region: eu}",
    "config/base/bigquery.yml": """
        method: service-account
        keyfile: "{{ env_var('GCP_KEY_PATH') }}"
        project: shared
        dataset: "{{ env_var('GCP_DATASET') }}"
        threads: 4
        """,
    "config/dev/k8s.yml": "envs: {GCP_DATASET: dev_data}",
}


def shown(project, env="dev"):
    return json.loads(project.run("config", "--json", "--env", env).out)


def compiler(project, env):
    return Project.open(project.root, env).engine.compiler


def test_mappings_merge_lists_replace_and_null_removes(project):
    project.write(
        {
            "config/base/airflow.yml": "dag: {tags: [a, b], schedule_interval: '@daily'}\ndefault_args: {retries: 1, owner: x, pool: p}",
            "config/dev/airflow.yml": "dag: {tags: [c], schedule: '@hourly'}\ndefault_args: {retries: 2, pool: null}",
        }
    )
    assert shown(project)["airflow"] == {
        "dag": {"tags": ["c"], "schedule": "@hourly"},
        "default_args": {"retries": 2, "owner": "x"},
    }
    lines = project.run("config", "--env", "dev").out.splitlines()
    assert [line.split() for line in lines if "default_args" in line] == [
        ["airflow.default_args.retries", "=", "2", "config/dev/airflow.yml:2"],
        ["airflow.default_args.owner", "=", '"x"', "config/base/airflow.yml:2"],
    ]


def test_the_field_decides_the_type(project):
    project.write(
        {
            "config/dev/execution_env.yml": "image: {repository: r.example/x, tag: 1.10}",
            "config/dev/k8s.yml": "envs: {END: 2021-10-30, COUNTRY: no, MONTH: 05, N: 7}\nin_cluster: no",
        }
    )
    values = shown(project)
    assert values["execution_env"]["image"]["tag"] == "1.10"
    assert values["k8s"] == {
        "envs": {"END": "2021-10-30", "COUNTRY": "no", "MONTH": "05", "N": "7"},
        "in_cluster": False,
    }


def test_an_error_has_the_place_the_line_and_the_fix(project):
    project.write({"config/prod/k8s.yml": "labels: {}\nnamspace: analytics"})
    assert project.run("validate", "--env", "prod", code=2).err == (
        'config/prod/k8s.yml:2: unknown key "namspace"\n    2 | namspace: analytics\n  Did you mean "namespace"?\n'
    )


def test_validate_shows_every_mistake_in_one_run(project):
    project.write(
        {
            "config/base/airflow.yml": "dag:\n  catchup: maybe\n  schedule: 61 * * * *\ndefault_args:\n  retrys: 1\n  retry_delay: soon",
            "config/base/dbt.yml": "vars:\n  country: NO",
            "config/base/k8s.yml": "a: [b",
            "config/base/airbite.yml": "tasks: []",
            "dags/broken.py": "x = 1\ndef (",
        }
    )
    places = {
        line.split(": ")[0] for line in project.run("validate", code=2).err.splitlines() if not line.startswith(" ")
    }
    assert places == {
        f"config/base/{place}"
        for place in (
            "airflow.yml:2",
            "airflow.yml:3",
            "airflow.yml:5",
            "airflow.yml:6",
            "dbt.yml:2",
            "k8s.yml:1",
            "airbite.yml:1",
        )
    } | {"dags/broken.py:2"}


@pytest.mark.parametrize(
    ("files", "env", "said"),
    [
        ({"config/prod/dbt.yml": ""}, "prd", 'Did you mean "prod"?'),
        ({}, "../x", "unknown environment"),
        ({"config/base/dbt.yml": "", "config/base/dbt.yaml": ""}, "local", "both dbt.yml and dbt.yaml"),
        (
            {"config/base/dbt.yml": "target_type: snowflake"},
            "local",
            "config/base/dbt.yml:1: there is no snowflake.yml",
        ),
        ({"config/base/ingestion.yml": "enable: yes"}, "local", "no airbyte.yml"),
        ({"config/base/execution_env.yml": "type: k8s"}, "local", "needs an image"),
        ({"config/base/execution_env.yml": "type: docker"}, "local", "'k8s' or 'bash'"),
        ({"config/base/execution_env.yml": "image: {repository: 'https://r.example/x'}"}, "local", "not an image name"),
        ({"config/base/airflow.yml": "dags_path: az://x"}, "base", "not a place for files"),
        ({"config/base/airflow.yml": "dag: {dag_id: ../x}"}, "local", "not an Airflow id"),
        ({"config/base/airflow.yml": "dag: {schedule: '@daily', catchup: yes}"}, "local", "needs a start_date"),
        ({"config/base/airflow.yml": "default_args: {owner: '{{ var.value.owner }}'}"}, "local", "reads no Variable"),
        ({"config/base/datahub.yml": "sink: datahub-rest"}, "base", 'datahub.yml:1: "sink" must be `key: value`'),
        ({"config/base/k8s.yml": "pod_template_dict: {spec: {containers: base}}"}, "local", "this is no pod"),
        ({"config/prod/airflow.yml": ""}, "prod", 'has no target "prod"'),
        ({"profiles.yml": None}, "local", "no connection settings"),
        ({"dbt_project.yml": None}, "local", "no dbt or Dataform project"),
    ],
)
def test_bad_input_is_named(project, files, env, said):
    assert said in project.write(PLAIN_DBT).write(files).run("validate", "--env", env, code=2).err


def test_a_missing_dbt_gets_the_install_command(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project.root))
    assert "pip install dbt-core dbt-duckdb" in project.write(PLAIN_DBT).run("compile", code=2).err


def test_a_key_without_meaning_is_reported(project):
    project.write(PLAIN_DBT | {"config/base/airflow.yml": "manifest_file_name: manifest.json"})
    assert 'airflow.yml:1: warning: "manifest_file_name" has no effect' in project.run("validate").err


def test_local_inherits_no_remote_destination(project):
    project.write(
        airbyte_files("https://airbyte.example")
        | {"config/base/airflow.yml": "dags_path: gs://b/dags\nstate_path: gs://b/s"}
    )
    project.write(
        {"config/base/publish.yml": "repository: https://git.example/x", "config/base/datahub.yml": "sink: {}"}
    )
    values = shown(project, "local")
    assert (values["airflow"], "airbyte_url" in values["airbyte"], sorted(values)) == (
        {},
        False,
        ["airbyte", "airflow", "ingestion"],
    )


def test_the_profile_is_made_from_config_with_env_var_left_for_dbt(project):
    project.write(BIGQUERY | {"config/dev/bigquery.yml": "project: 2024\nthreads: 8"})
    fields = {
        "type": "bigquery",
        "method": "service-account",
        "keyfile": "{{ env_var('GCP_KEY_PATH') }}",
        "project": "2024",
    }
    assert yaml.safe_load(compiler(project, "dev").profile.text()) == {
        "warehouse": {
            "target": "env_execution",
            "outputs": {"env_execution": fields | {"dataset": "{{ env_var('GCP_DATASET') }}", "threads": 8}},
        }
    }


@pytest.mark.parametrize("name", [".dagship.yml", ".dp.yml"])
def test_global_vars_beat_the_projects_but_stay_out_of_shared_dags(project, name):
    (Path.home() / name).write_text("templates: {}\nvars: {days: 1, username: ann}")
    project.write(BIGQUERY)
    assert shown(project)["dbt"]["vars"] == {"days": 1, "region": "eu", "username": "ann"}
    assert Project.open(project.root, "dev").settings.task_vars == {"days": 7, "region": "eu"}


def test_a_parse_sees_the_pods_variables_and_no_secret(project, monkeypatch):
    for name in ("GCP_DATASET", "API_TOKEN", "INNOCENT"):
        monkeypatch.setenv(name, "from the shell")
    found = compiler(project.write(BIGQUERY | IN_PODS), "dev")
    env = variables.for_parsing(found.settings, found.profile, ["API_TOKEN", "INNOCENT"])
    assert [env.get(name) for name in ("GCP_DATASET", "GCP_KEY_PATH", "API_TOKEN", "INNOCENT")] == [
        "dev_data",
        "dagship_stand_in",
        "dagship_stand_in",
        None,
    ]


def test_nothing_stands_in_for_where_data_goes(project):
    found = compiler(project.write(BIGQUERY), "base")
    with pytest.raises(BadInput, match="GCP_DATASET is not set"):
        variables.for_parsing(found.settings, found.profile, [])


def test_a_typed_out_password_is_never_printed(project):
    project.write({"config/base/dbt.yml": "target_type: postgres", "config/base/postgres.yml": "password: hunter2"})
    assert shown(project, "local")["postgres"] == {"password": "*****"}
    project.write({"config/base/postgres.yml": "password: a\npassword: hunter2"})
    assert "hunter2" not in project.run("validate", code=2).text


def test_a_variable_that_only_airflow_can_fill_stops_a_run_only_if_dbt_reads_it(project):
    found = compiler(
        project.write(BIGQUERY | {"config/base/k8s.yml": "envs: {ALERTS: '{{ var.value.alerts }}'}"}), "dev"
    )
    assert variables.for_running(found.settings, found.profile, [])["GCP_DATASET"] == "dev_data"
    with pytest.raises(BadInput, match="only Airflow can fill in"):
        variables.for_running(found.settings, found.profile, ["ALERTS"])
