"""The guard reaches into dbt, so it is tried in the oldest dbt that dagship runs and in the newest."""

import os

import duckdb
import pytest

from tests.rig import tools
from tests.rig.samples import PLAIN_DBT

pytestmark = pytest.mark.full
# Later releases of this parser, which later releases of dbt 1.12 need, download a program while they are installed.
VERSIONS = {"1.8": ["dbt-core==1.8.*"], "1.12": ["dbt-core==1.12.0", "dbt-core-experimental-parser==2.0.0a4"]}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_review_of_production_stays_inside(project, tmp_path, monkeypatch, version):
    folder = tools.environment("dbt", *VERSIONS[version], "dbt-duckdb")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    queue = "{{ config(materialized='incremental') }} select %d as id"
    files = {
        "config/base/dbt.yml": "target: prod\ntarget_type: duckdb\nreview_skip_hooks: ['call *']",
        "config/base/duckdb.yml": f"path: {tmp_path}/shop.duckdb\nschema: analytics",
        "config/prod/airflow.yml": f"dags_path: {tmp_path}/bucket/dags",
        "dbt_project.yml": PLAIN_DBT["dbt_project.yml"] + "\non-run-end: insert into {{ ref('a') }} values (2)",
        "macros/names.sql": "{% macro generate_schema_name(name, node) %}analytics{% endmacro %}",
        "models/a.sql": "{{ config(materialized='table') }} select 1 as id",
        "models/queue.sql": queue % 1,
    }
    project.write(PLAIN_DBT | files).run("run", "--env", "prod")
    project.run("deploy", "--env", "prod")

    def review(files, code):
        return project.write(files).run("test", "--env", "prod", "--review", "5", code=code)

    ran = review({"models/queue.sql": "{{ config(post_hook='call nope()') }}" + queue % 3}, code=0)
    assert "1 not checked" in ran.out and "clone" in ran.out
    ran = review({"models/queue.sql": "{{ config(post_hook='delete from analytics.a') }}" + queue % 3}, code=4)
    assert 'models/queue.sql:1: model.shop.queue writes to "analytics"' in ran.err
    with duckdb.connect(tmp_path / "shop.duckdb") as connection:
        rows = connection.sql("from analytics.a union all from analytics.queue order by 1").fetchall()
    assert rows == [(1,), (1,), (2,)]
