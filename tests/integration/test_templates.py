"""Both templates, through a merge request's whole life, against the loopback services."""

import json
import os
import shutil

import pytest

from dagship.delivery.stores.gcs import Gcs
from tests.rig import forge, runners, tools
from tests.rig.samples import PLAIN_DBT, airbyte_files, dag_file

CHECKS = ["validate", "compile", "test", "dry-run", "verify"]


@pytest.fixture(params=[runners.GitLab, runners.GitHub], ids=["gitlab", "github"])
def start(request, project, buildah, tmp_path):
    """Sets the project up for one forge, with a kit that only a token can read."""
    with forge.Notes() as notes, forge.PrivateKit(forge.kit_repository(tmp_path / "kit")) as kit:
        yield lambda **inputs: request.param(project, kit, notes, buildah.kaniko_path(), **inputs)


@pytest.fixture
def pipeline(start):
    """It uses the tests' own dbt and Airflow, so that no job waits for them."""
    return start(dbt_version="", prod_env="prod")


@pytest.mark.full
def test_a_merge_request_a_second_push_the_merge_and_the_close(
    project, pipeline, dbt, postgres, registry, gcs, airbyte, monkeypatch
):
    """Both templates must run the same stages, and leave the same comment, warehouse, registry and bucket."""

    def reviews():
        return {name.split("_")[2] + name[name.index(".") :] for name in postgres.tables()}

    # The profile needs this variable even to be parsed, and only the forge's own settings have it.
    pipeline.variables["WAREHOUSE_SCHEMA"] = "analytics"
    project.write(PLAIN_DBT | postgres.config("\"{{ env_var('WAREHOUSE_SCHEMA') }}\"") | airbyte_files(airbyte.url))
    project.write(
        {
            "Dockerfile": "FROM scratch\nCOPY . /dbt/",
            "config/dev/airflow.yml": "dags_path: gs://composer/dags",
            "config/base/execution_env.yml": f"image: {{repository: {registry.host}/shop}}",
            "models/b.sql": "select nope from {{ ref('a') }}",
        }
    )
    pipeline.merge_request(passes=False)
    assert "❌ test, dry-run failed" in pipeline.notes.ours and "models/b.sql:1" in pipeline.notes.ours

    project.write({"models/b.sql": None, "models/c.sql": PLAIN_DBT["models/b.sql"]})
    pipeline.merge_request()
    assert pipeline.stages == ["merge", *CHECKS, "image", "plan", "report", "report"]
    verdicts = [request.json["body"].splitlines()[1] for request in pipeline.notes.writes[-2:]]
    assert verdicts == ["## ⏳ The review passed, and the image is being built", "## ✅ All checks passed"]
    assert "New DAG `shop`" in pipeline.notes.ours
    assert (registry.stored(), gcs.writes, airbyte.writes, reviews()) == ([], [], [], {"7.a", "7.c"})

    # The teardown of this one never ran, as when a pull request is closed with a conflict.
    monkeypatch.setenv("WAREHOUSE_SCHEMA", "analytics")
    project.run("test", "--env", "dev", "--review", "5")
    pipeline.notes.closed.add("5")
    pipeline.merge()
    after_checks = ["teardown", "sweep", "report", "validate", "compile", "verify", "image", "deploy", "publish"]
    assert sorted(pipeline.stages) == sorted(CHECKS + after_checks)
    dag = gcs.files()["dags/shop.py"].decode()
    assert f"'{registry.host}/shop@{registry.tags('shop')['dev']}'" in dag and repr(airbyte.only["connectionId"]) in dag
    assert reviews() == {"7.a", "7.c"}
    pipeline.close()
    assert reviews() == set()


@pytest.mark.full
def test_with_only_the_required_inputs_on_the_newest_python(project, start, airflow3, tmp_path, monkeypatch):
    """The jobs install dbt and Airflow themselves, a second push reuses them, and the deploy does not."""
    python = tools.TOOLS / "python3.14/bin"
    if not python.exists():
        tools.missing("Python 3.14 is not installed")
    warehouse, worker = tmp_path / "shop.duckdb", tmp_path / "worker"
    project.write(PLAIN_DBT | {"profiles.yml": PLAIN_DBT["profiles.yml"].replace("shop.duckdb", str(warehouse))})
    project.write(
        {
            "config/dev/airflow.yml": f"dags_path: {tmp_path}/airflow/dags\ndag: {{max_active_tasks: 1}}",
            "config/dev/dbt.yml": f"project_dir_path: {worker}\nprofile_dir_path: {worker}",
        }
    )
    pipeline, dbt = start(), tools.dbt()
    with monkeypatch.context() as runner:
        runner.setenv("PATH", f"{python}{os.pathsep}{os.environ['PATH']}")
        runner.delenv("DAGSHIP_CACHE_DIR")
        pipeline.merge_request()
        assert "✅ All checks passed" in pipeline.notes.ours and "Installing dbt-core" in pipeline.log
        project.write({"models/a.sql": "select 2 as id"})
        pipeline.merge_request()
        assert "Installing" not in pipeline.log
        pipeline.merge()
        assert pipeline.log.count("Installing dbt-core") >= 2
    tools.git(tmp_path, "clone", "--quiet", project.root, worker)
    airflow3.env["PATH"] = f"{dbt}{os.pathsep}{os.environ['PATH']}"
    assert airflow3.run(tmp_path / "airflow/dags", "shop")["state"] == "success"
    query = f"import duckdb; print(duckdb.connect({str(warehouse)!r}).sql('select id from main.b').fetchall())"
    assert tools.run(dbt / "python", "-c", query).stdout.strip() == "[(2,)]"


@pytest.mark.full
def test_a_refused_deploy_is_red_and_an_override_holds_for_one_run(project, pipeline, gcs):
    project.write({"dags/mine.py": dag_file("mine"), "config/dev/airflow.yml": "dags_path: gs://composer/dags"})
    Gcs("composer", "dags").write("mine.py", dag_file("mine", "by hand").encode(), None)
    pipeline.merge_request(passes=False)
    assert "❌ A deploy would be refused" in pipeline.notes.ours
    pipeline.merge(passes=False)
    assert b"by hand" in gcs.files()["dags/mine.py"]
    pipeline.start_by_hand(adopt=True)
    assert b"by hand" not in gcs.files()["dags/mine.py"]


@pytest.mark.full
def test_an_image_that_does_not_build_turns_the_comment_red(project, pipeline, registry, tmp_path):
    project.write(
        {
            "dags/mine.py": dag_file("mine"),
            "Dockerfile": "FROM scratch\nCOPY missing /",
            "config/dev/airflow.yml": f"dags_path: {tmp_path}/dags",
            "config/base/execution_env.yml": f"image: {{repository: {registry.host}/shop}}",
        }
    )
    pipeline.merge_request(passes=False)
    assert "❌ image failed" in pipeline.notes.ours


@pytest.mark.full
def test_a_fork_without_credentials_still_validates_and_compiles(project, pipeline, dbt, postgres, monkeypatch):
    project.write(PLAIN_DBT | postgres.config() | {"config/dev/airflow.yml": "dags_path: gs://composer/dags"})
    monkeypatch.delenv("WAREHOUSE_LOGIN")
    pipeline.merge_request(is_fork=True)
    assert "✅ **compile**" in pipeline.notes.ours and "test, dry-run, plan did not run" in pipeline.notes.ours


@pytest.mark.full
def test_a_tag_takes_the_dataform_example_to_production(project, pipeline, buildah, registry, gcs):
    buildah.provide_base("node:22-bookworm-slim", "libstdc++6", node=tools.program("node"))
    tools.copy_example("dataform", project.root)
    for env in ("dev", "prod"):
        project.write(
            {
                f"config/{env}/airflow.yml": f"dags_path: gs://composer/dags/{env}",
                f"config/{env}/dataform.yml": "warehouse: duckdb",
            }
        )
    project.write({"config/base/execution_env.yml": f"image: {{repository: {registry.host}/vault}}"})
    pipeline.merge_request()
    assert "✅ All checks passed" in pipeline.notes.ours
    pipeline.tag()
    assert registry.tags("vault")["prod"].encode() in gcs.files()[
        "dags/prod/library_vault.py"
    ] and "dev" not in registry.tags("vault")


@pytest.mark.full
def test_sql_that_only_production_runs_is_red_in_its_reviews(project, start, dbt, postgres, tmp_path):
    pipeline = start(dbt_version="", prod_env="live", review_env="live")
    project.write(PLAIN_DBT | postgres.config())
    project.write(
        {
            "config/live/dbt.yml": "target: prod\nproject_dir_path: /dbt\nprofile_dir_path: /dbt",
            "config/live/airflow.yml": f"dags_path: {tmp_path}/dags",
            "config/dev/airflow.yml": f"dags_path: {tmp_path}/dev/dags",
            "macros/naming.sql": "{% macro generate_schema_name(custom, node) %}marts{% endmacro %}",
            "models/b.sql": "select {{ 'nope' if target.name == 'prod' else 'id' }} from {{ ref('a') }}",
        }
    )
    pipeline.merge_request(passes=False)
    assert "❌ test, dry-run failed" in pipeline.notes.ours and "in `live`" in pipeline.notes.ours
    pipeline.tag(passes=False)
    assert "models/b.sql:1" in pipeline.log and "deploy" not in pipeline.stages and not (tmp_path / "dags").exists()
    pipeline.close()
    assert postgres.tables() == set()
    project.write({"models/b.sql": PLAIN_DBT["models/b.sql"]})
    pipeline.tag()
    assert (tmp_path / "dags/shop.py").exists() and postgres.tables() == set()


def test_the_linters_pass(tmp_path):
    root = tools.ROOT
    tools.run(tools.program("actionlint"), *root.glob(".github/workflows/*.yml"), cwd=root)
    tools.run("zizmor", "--offline", "--config", ".github/zizmor.yml", ".github/workflows", "ci/github", cwd=root)
    tools.run("hadolint", *root.glob("images/*/Dockerfile"))
    assert tools.run("shellcheck", "ci/install.sh", "ci/setup.sh", ".ci/run", ".ci/install", cwd=root).stdout == ""


def test_the_kits_own_gitlab_pipeline_is_valid(tmp_path):
    shutil.copytree(tools.ROOT / "ci", tmp_path / "ci"), shutil.copy(tools.ROOT / ".gitlab-ci.yml", tmp_path)
    tools.commit(tmp_path)
    listing = tools.run(tools.program("gitlab-ci-local"), "--list-json", cwd=tmp_path).stdout
    assert {"checks", "dbt:kaniko", "dataform:deploy"} <= {
        job["name"] for job in json.loads(listing[listing.index("[\n") :])
    }
