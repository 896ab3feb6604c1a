"""What takes effect when several files speak of one setting, and what happens to files that nothing reads."""

import json

import pytest

from dagship.config import pod_arguments, schemas
from dagship.config.section import Section, also
from dagship.config.tree import Map
from dagship.errors import Where
from dagship.project import Project, graph
from dagship.readers import engine_dag
from tests.rig.samples import IN_PODS, PLAIN_DBT

CLOUD = "client_cloud: {type: google, db_engine: bigquery, db_conn_id: gcp, project_id: shop-prod, dataset_id: ads}"
JOBS = {
    "jobs/global.yml": CLOUD,
    "jobs/ads/job.yml": "",
    "jobs/ads/clicks.yml": "destination_table: clicks\nsql: select 1",
    "config/dev/global.yml": "client_cloud: {project_id: shop-dev}",
    "config/prod/airflow.yml": "",
}
DATAFORM = {"workflow_settings.yaml": "dataformCoreVersion: 3.0.62"}


def settings(project, env="dev"):
    return Project.open(project.root, env).settings


def shown(project, env="dev"):
    return json.loads(project.run("config", "--json", "--env", env).out)


def only_dag(project, env="dev"):
    (dag,) = graph.read(Project.open(project.root, env), None).dags
    return dag


def written_table(project, env="dev"):
    return only_dag(project, env).tasks[0].arguments["configuration"]["query"]["query"].split("`")[1]


def test_each_environment_writes_to_its_own_project(project):
    project.write(JOBS | {"config/base/global.yml": "config: {client_cloud: {dataset_id: marketing}}"})
    assert written_table(project, "dev") == "shop-dev.marketing.clicks"
    assert written_table(project, "prod") == "shop-prod.marketing.clicks"
    project.run("dags", "--env", "dev")
    assert "shop-prod" not in (project / "build/dev/dags/ads.py").read_text()


def test_config_prints_what_each_job_gets(project):
    project.write(JOBS | {"jobs/ads/job.yml": "config: {client_cloud: {dataset_id: own}}"})
    lines = [line.split() for line in project.run("config", "--env", "dev").out.splitlines()]
    assert ["global.client_cloud.project_id", "=", '"shop-dev"', "config/dev/global.yml:1"] in lines
    assert ["global.client_cloud.dataset_id", "=", '"ads"', "jobs/global.yml:1"] in lines
    assert ["global.jobs.ads.client_cloud.dataset_id", "=", '"own"', "jobs/ads/job.yml:1"] in lines
    assert written_table(project) == "shop-dev.own.clicks"


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (
            {"jobs/ads/job.yml": "config: {client_cloud: {project_id: shop-prod}}"},
            "jobs/ads/job.yml:1: this job sets client_cloud.project_id, and config/dev/global.yml:1",
        ),
        (
            {
                "jobs/ads/job.yml": "config: {job: {environment: development}}",
                "jobs/ads/sandbox/job.yml": "config: {client_cloud: {project_id: shop-prod}}",
            },
            "jobs/ads/sandbox/job.yml:1: this job sets client_cloud.project_id",
        ),
        (
            {
                "config/dev/global.yml": "job: {environment: development}",
                "jobs/ads/job.yml": "config: {job: {environment: production}}",
            },
            "this job sets job.environment",
        ),
        (
            {"config/dev/global.yml": "job: {environment: development}", "jobs/ads/job.yml": "config: {job: null}"},
            "this job sets job,",
        ),
        (
            {
                "config/dev/global.yml": "task: {params: {to: dev}}",
                "jobs/ads/job.yml": "config: {task: {params: {to: prod}}}",
            },
            "this job sets task.params.to",
        ),
        (
            {"jobs/ads/clicks.yml": "destination_table: shop-prod.ads.clicks\nsql: select 1"},
            'clicks.yml:1: this task names "shop-prod"',
        ),
        ({"jobs/ads/clicks.yml": "sql: select 1\nproject_id: shop-prod"}, 'clicks.yml:2: this task names "shop-prod"'),
        ({"config/dev/global.yml": "client_cloud: {projct_id: x}"}, 'dev/global.yml:1: unknown key "projct_id"'),
        ({"config/dev/global.yml": "jobs: {adds: {}}"}, 'there is no job "adds"'),
        ({"config/dev/global.yml": "jobs: {ads: 1}"}, '"ads" must be `key: value` pairs'),
        ({"config/base/global.yml": "jobs: {ads: {}}"}, 'base/global.yml:1: unknown key "jobs"'),
    ],
)
def test_a_job_cannot_silently_leave_its_environment(project, files, said):
    assert project.write(JOBS | files).run("dags", "--env", "dev", code=2).err.count(said) == 1
    assert not list(project.root.glob("build/dev/dags/*"))


def test_the_environment_settles_a_jobs_place_by_name(project):
    project.write(JOBS | {"jobs/ads/job.yml": "config: {client_cloud: {project_id: ads-prod}, job: {retries: 3}}"})
    project.write(
        {
            "config/dev/global.yml": """
                client_cloud: {project_id: shop-dev}
                job: {retries: 0}
                jobs: {ads: {client_cloud: {project_id: ads-dev}}}
                """
        }
    )
    assert [written_table(project, env) for env in ("dev", "prod")] == ["ads-dev.ads.clicks", "ads-prod.ads.clicks"]
    assert only_dag(project).default_args["retries"] == 3


def test_a_destination_may_come_from_a_var_of_the_environment(project):
    project.write(JOBS | {"config/dev/dbt.yml": "vars: {lake: lake-dev}"})
    project.write({"jobs/ads/clicks.yml": "destination_table: ${ vars.lake }.raw.clicks\nsql: select 1"})
    assert written_table(project) == "lake-dev.raw.clicks"


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"config/dev/airflow.json": "{}"}, "config/dev/airflow.json:1: only .yml and .yaml"),
        ({"config/dev/k8s.yml.j2": "a: b"}, "Write it as k8s.yml"),
        ({"config/base/dbt": "a: b"}, "Write it as dbt.yml"),
        ({"config/dev/dbt.YML": "a: b"}, "Write it as dbt.yml"),
        ({"config/dev/eu/dbt.yml": "a: b"}, "config/dev/eu: a folder inside"),
        ({"config/dev.yml": "a: b"}, "config/dev.yml:1: a file directly in config/"),
        ({"config/bsae/dbt.yml": "vars: {a: b}"}, 'Did you mean "base"?'),
        ({"config/dev/kubernetes.yml": "a: b"}, "config/dev/kubernetes.yml:1: kubernetes.yml is never read"),
        ({"config/dev/globals.yml": "a: b"}, 'Did you mean "global"?'),
        ({"config/dev/global.yml": CLOUD}, "this project has no jobs"),
        ({"config/dev/profiles.yml": "a: b"}, "dbt does not look for its profiles here"),
        ({"config/dev/duckdb.yml": "path: dev.duckdb"}, "set `target_type: duckdb` in config/dev/dbt.yml"),
        ({"config/base/duckdb.yml": "path: dev.duckdb"}, "dbt.yml sets no target_type"),
        (
            {"config/base/dbt.yml": "target_type: duckdb", "config/base/duckdb.yml": "", "config/dev/postgres.yml": ""},
            'target_type is "duckdb"',
        ),
        ({"config/dev/dataform.yml": "project: dev"}, "this is no Dataform project"),
        ({"config/dev/airbyte.yml": "tasks: []"}, "no effect without ingestion.yml"),
        ({"config/dev/looker.yml": "looker_project_id: shop"}, "no effect without bi.yml"),
        (IN_PODS | {"config/dev/bash.yml": "envs: {DATASET: dev}"}, "do not get the variables of bash.yml"),
        (
            {"config/base/bash.yml": "envs: {DATASET: prod}", "config/dev/k8s.yml": "env_vars: {DATASET: dev}"},
            'config/dev/k8s.yml:1: "DATASET" has no effect: config/base/bash.yml:1',
        ),
        (
            {
                "config/base/cosmos.yml": "operator_args: {env_vars: {DATASET: prod}}",
                "config/dev/k8s.yml": "envs: {DATASET: dev}",
            },
            'config/dev/k8s.yml:1: "DATASET" has no effect: config/base/cosmos.yml:1',
        ),
        (
            {"config/base/cosmos.yml": "operator_args: {vars: {to: prod}}", "config/dev/dbt.yml": "vars: {to: dev}"},
            'config/dev/dbt.yml:1: "to" has no effect',
        ),
    ],
)
def test_a_file_that_would_have_no_effect_is_refused(project, files, said):
    project.write(PLAIN_DBT | {"config/dev/airflow.yml": ""} | files)
    assert said in project.run("config", "--env", "dev", code=2).err


def test_a_link_to_nowhere_is_refused(project):
    project.write(PLAIN_DBT | {"config/dev/airflow.yml": ""})
    (project / "config/dev/dbt.yml").symlink_to("gone.yml")
    assert "config/dev/dbt.yml: this leads to no file" in project.run("config", "--env", "dev", code=2).err


@pytest.mark.parametrize(
    "files",
    [{"config/dev/dbt.yml": "vars: {to: dev}"}, {"config/dev/cosmos.yml": "operator_args: {full_refresh: yes}"}],
)
def test_dbts_settings_are_refused_in_a_dataform_project(project, files):
    assert "this is a Dataform project" in project.write(DATAFORM | files).run("config", "--env", "dev", code=2).err


def test_what_real_projects_hold_is_accepted(project):
    harmless = ("README.md", "base/README", "dev/.gitkeep", "dev/dbt.yml~", "dev/x-old/dbt.yml", "dev/x-anchors.yml")
    from_dp = ("docker", "ecs", "datahub_assertions", "bigquery", "snowflake")
    project.write(PLAIN_DBT | {f"config/{name}": "[" for name in harmless})
    project.write({f"config/base/{stem}.yml": "a: b" for stem in from_dp})
    project.write(
        {
            "config/base/dbt.yml": "target_type: bigquery",
            "config/prod/dbt.yml": "target_type: snowflake",
            "config/local/dbt.yml": "target_type: duckdb",
            "config/local/duckdb.yml": "path: x.duckdb",
        }
    )
    adapters = [settings(project, env).dbt.target_type for env in ("local", "dev", "prod")]
    assert adapters == ["duckdb", "bigquery", "snowflake"]


def test_a_config_folder_of_another_tool_is_left_alone(project, monkeypatch):
    assert shown(project.write(PLAIN_DBT | {"config/linter.toml": ""}), "local") == {}
    monkeypatch.setenv("DBT_PROFILES_DIR", "config/dev")
    assert shown(project.write({"config/linter.toml": None, "config/dev/profiles.yml": "shop: {}"})) == {}


@pytest.mark.parametrize(
    ("lower", "upper"),
    [
        ("base/k8s.yml", "dev/k8s.yml"),
        ("base/k8s.yml", "base/cosmos.yml"),
        ("dev/k8s.yml", "dev/cosmos.yml"),
        ("base/cosmos.yml", "dev/cosmos.yml"),
    ],
)
def test_spellings_merge_as_one_key_at_every_depth(project, lower, upper):
    values = {
        lower: "{resources: {limit: {memory: 1Gi, cpu: 1}}, envs: {A: a, B: b}, node_selectors: {pool: big}}",
        upper: "{container_resources: {limits: {cpu: 2}}, env_vars: {B: null, C: c}, node_selector: null}",
    }
    project.write({"config/dev/airflow.yml": ""})
    project.write(
        {f"config/{name}": f"operator_args: {text}" if "cosmos" in name else text for name, text in values.items()}
    )
    arguments = pod_arguments.shared(settings(project))
    (container,) = arguments["pod_template_dict"]["spec"]["containers"]
    assert container["resources"] == {"limits": {"memory": "1Gi", "cpu": "2"}}
    assert arguments["env_vars"] == {"A": "a", "C": "c"} and "node_selector" not in arguments


def test_config_prints_k8s_under_the_operator_args(project):
    project.write({"config/dev/k8s.yml": "namespace: a", "config/dev/cosmos.yml": "operator_args: {namespace: b}"})
    assert shown(project)["k8s"] == {"namespace": "b"}


def test_two_spellings_in_one_file_stay_an_error_under_another_layer(project):
    project.write({"config/base/k8s.yml": "envs: {A: a}\nenv_vars: {B: b}", "config/dev/k8s.yml": "envs: {C: c}"})
    assert "are one setting" in project.run("config", "--env", "dev", code=2).err


def test_null_under_one_spelling_clears_the_way_for_another(project):
    project.write({"config/base/k8s.yml": "envs: {A: a}", "config/dev/k8s.yml": "env_vars: {B: b}\nenvs: null"})
    assert settings(project).k8s.envs == {"B": "b"}


def test_an_adapters_spellings_merge_too(project):
    project.write(
        {"config/base/dbt.yml": "target_type: bigquery", "config/base/bigquery.yml": "dataset: a\nproject: b"}
    )
    project.write({"config/dev/bigquery.yml": "schema: c\ndatabase: null"})
    assert shown(project)["bigquery"] == {"schema": "c"}


def test_spellings_come_from_the_models():
    class Inner(Section):
        size: dict[str, str] | None = also("size", "extent")

    class Outer(Section):
        named: dict[str, Inner] | None = None

    def tree(values):
        return Map.of({key: tree(item) if isinstance(item, dict) else item for key, item in values.items()}, Where("x"))

    merged = Outer.overlay(tree({"named": {"a": {"extent": {"x": "1"}}}}), tree({"named": {"a": {"size": {"y": "2"}}}}))
    assert Outer.read(merged).named["a"].size == {"x": "1", "y": "2"}


def test_an_entry_of_dags_is_a_layer_over_dag(project):
    text = """
        dag: {schedule_interval: '@daily', concurrency: 3, params: {a: 1}}
        default_args: {pool: p, retries: 1}
        dags:
          - {dag_id: by_hand, schedule: null, max_active_tasks: 5, params: {b: 2}, default_args: {pool: null}}
          - {dag_id: daily}
        """
    loaded = settings(project.write({"config/dev/airflow.yml": text}))
    by_hand, daily = (engine_dag.assemble(loaded, entry, name="", where=Where("x")) for entry in loaded.airflow.dags)
    assert (by_hand.schedule.cadence, by_hand.default_args) == (None, {"retries": 1})
    assert (by_hand.arguments["max_active_tasks"], by_hand.arguments["params"]) == (5, {"a": 1, "b": 2})
    assert (daily.schedule.cadence, daily.arguments["max_active_tasks"]) == ("0 0 * * *", 3)


def test_metadata_inherits_through_either_spelling(project):
    project.write(
        {
            "dags/METADATA.yml": "schedule_interval: '@daily'\nconcurrency: 3",
            "dags/a/METADATA.yml": "schedule: '@hourly'\nmax_active_tasks: null",
            "dags/a/t.yml": "operator: airflow.operators.empty.EmptyOperator",
        }
    )
    dag = only_dag(project, "local")
    assert dag.schedule.cadence == "0 * * * *" and "max_active_tasks" not in dag.arguments


def test_editors_get_a_schema_for_an_environments_global_file():
    model, patterns = schemas.FILES["global"]
    assert "config/*/global.yml" in patterns and "jobs" in schemas.schema(model)["properties"]


def test_a_pod_setting_that_has_two_places_follows_the_environment(project):
    base = "on_finish_action: delete_pod\nresources: {node_selectors: {pool: prod, disk: ssd}}"
    dev = "is_delete_operator_pod: no\nnode_selector: {pool: dev}"
    project.write(PLAIN_DBT | IN_PODS | {"config/base/k8s.yml": base, "config/dev/k8s.yml": dev})
    arguments = pod_arguments.shared(settings(project))
    assert arguments["on_finish_action"] == "keep_pod"
    assert arguments["node_selector"] == {"pool": "dev", "disk": "ssd"}


@pytest.mark.parametrize("twin", ["Dev", "bsae", "BASE"])
def test_a_misspelt_twin_of_a_folder_that_is_read_is_refused(project, twin):
    project.write(JOBS | {"config/base/airflow.yml": "", f"config/{twin}/global.yml": "job: {retries: 1}"})
    assert f"config/{twin}: dev never reads this folder" in project.run("validate", "--env", "dev", code=2).err
