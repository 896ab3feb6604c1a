"""Both templates, through a merge request's whole life, against the loopback services."""

import json
import shutil

import pytest

from tests.rig import forge, tools
from tests.rig.samples import PLAIN_DBT, airbyte_files


@pytest.fixture(params=[forge.GitLab, forge.GitHub], ids=["gitlab", "github"])
def pipeline(request, project, buildah, tmp_path):
    with forge.Notes() as notes, forge.template_server() as server:
        yield request.param(project, forge.kit_repository(tmp_path / "kit"), buildah.kaniko_path(), notes, server)


def test_a_merge_request_a_second_push_the_merge_and_the_close(
    project, pipeline, dbt, postgres, registry, gcs, airbyte
):
    def reviews():
        return {name.split("_")[2] + name[name.index(".") :] for name in postgres.tables()}

    project.write(PLAIN_DBT | postgres.config() | airbyte_files(airbyte.url))
    project.write(
        {"Dockerfile": "FROM scratch\nCOPY . /dbt/", "config/dev/airflow.yml": "dags_path: gs://composer/dags"}
    )
    project.write(
        {
            "config/base/execution_env.yml": f"image: {{repository: {registry.host}/shop}}",
            "models/b.sql": "select nope from {{ ref('a') }}",
        }
    )
    pipeline.merge_request(passes=False)
    assert "❌ test, dry-run failed" in pipeline.notes.ours and "models/b.sql:1" in pipeline.notes.ours

    project.write({"models/b.sql": None, "models/c.sql": PLAIN_DBT["models/b.sql"]})
    pipeline.merge_request()
    assert "✅ All checks passed" in pipeline.notes.ours and "New DAG `shop`" in pipeline.notes.ours
    assert (registry.stored(), gcs.writes, airbyte.writes, reviews()) == ([], [], [], {"7.a", "7.c"})

    pipeline.merge()
    dag = gcs.files()["dags/shop.py"].decode()
    assert f"'{registry.host}/shop@{registry.tags('shop')['dev']}'" in dag and repr(airbyte.only["connectionId"]) in dag
    assert reviews() == {"7.a", "7.c"}
    pipeline.close()
    assert reviews() == set()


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


def test_the_linters_pass(tmp_path):
    root = tools.ROOT
    tools.run(tools.program("actionlint"), *root.glob(".github/workflows/*.yml"), cwd=root)
    tools.run("zizmor", "--offline", "--config", ".github/zizmor.yml", ".github/workflows", "ci/github", cwd=root)
    tools.run("hadolint", *root.glob("images/*/Dockerfile"))
    assert tools.run("shellcheck", "ci/install.sh", ".ci/run", ".ci/install", cwd=root).stdout == ""


def test_the_kits_own_gitlab_pipeline_is_valid(tmp_path):
    shutil.copytree(tools.ROOT / "ci", tmp_path / "ci"), shutil.copy(tools.ROOT / ".gitlab-ci.yml", tmp_path)
    tools.commit(tmp_path)
    listing = tools.run(tools.program("gitlab-ci-local"), "--list-json", cwd=tmp_path).stdout
    assert {"checks", "dbt:kaniko", "dataform:deploy"} <= {
        job["name"] for job in json.loads(listing[listing.index("[\n") :])
    }
