"""The template, included by URL and run by gitlab-ci-local against the loopback services."""

import json

import pytest

from tests.rig import forge
from tests.rig.samples import PLAIN_DBT, airbyte_files


@pytest.fixture
def gitlab(project, buildah, tmp_path):
    with forge.template_server() as server:

        def set_up(**inputs):
            pipeline = {
                "include": [{"remote": f"{server.url}/ci/gitlab/pipeline.yml", "inputs": inputs}],
                # The shell executor ignores `image:`, so the job gets kaniko's PATH instead.
                ".dagship:kaniko": {"before_script": [f"export PATH={buildah.kaniko_path()}"]},
            }
            project.write({".gitlab-ci.yml": json.dumps(pipeline), ".gitignore": ".gitlab-ci-local"}).commit()
            project.git("remote", "add", "origin", f"{server.url}/team/shop.git")
            return forge.GitLab(project)

        yield set_up


def test_a_merge_request_writes_nothing_and_the_merge_deploys(
    project, gitlab, dbt, postgres, registry, gcs, airbyte, tmp_path
):
    project.write(PLAIN_DBT | postgres.config() | airbyte_files(airbyte.url))
    project.write(
        {
            "Dockerfile": "FROM scratch\nCOPY . /dbt/",
            "config/base/execution_env.yml": f"image: {{repository: {registry.host}/shop}}",
            "config/dev/airflow.yml": "dags_path: gs://composer/dags",
        }
    )
    pipeline = gitlab(kit_url=forge.kit_repository(tmp_path / "kit").as_uri(), dbt_version="")
    passed, _ = pipeline.merge_request()
    assert passed >= {"validate", "compile", "test", "dry-run", "image", "kaniko", "verify"} and "deploy" not in passed
    assert (registry.stored(), gcs.writes, airbyte.writes) == ([], [], [])
    assert {name.split("_")[2] for name in postgres.tables()} == {"7"}

    passed, _ = pipeline.run()
    assert passed >= {"test-commit", "dry-run", "kaniko", "verify", "deploy"}
    dag = gcs.files()["dags/shop.py"].decode()
    assert f"'{registry.host}/shop@{registry.tags('shop')['dev']}'" in dag and repr(airbyte.only["connectionId"]) in dag
    assert {name.split("_")[2] for name in postgres.tables()} == {"7"}
