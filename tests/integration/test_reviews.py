"""Only what changed is built, against the live release."""

import pytest

from tests.rig.samples import PLAIN_DBT


@pytest.fixture
def live(project, dbt, postgres, tmp_path):
    files = {
        "models/a.sql": "{{ config(materialized='table' if target.schema == 'analytics' else 'view') }} select {{ var('n') }} as id",
        "models/c.sql": "select {{ double('id') }} as id from {{ ref('b') }}",
        "models/d.sql": "select * from {{ ref('c') }}",
        "macros/double.sql": "{% macro double(x) %}{{ x }} * 2{% endmacro %}",
        "config/dev/dbt.yml": "vars: {n: 1}",
        "config/dev/airflow.yml": f"dags_path: {tmp_path}/bucket/dags",
    }
    project.write(PLAIN_DBT | postgres.config() | files)
    project.run("run", "--env", "dev"), project.run("deploy", "--env", "dev")
    return project


def built(project, postgres, code=0):
    ran = project.run("test", "--env", "dev", "--review", "5", code=code)
    return {name.split(".")[1] for name in postgres.tables() if not name.startswith("analytics.")}, ran


def test_a_change_builds_its_descendants_and_leftovers_are_cleared(live, postgres):
    tables, ran = built(live.write({"macros/double.sql": "{% macro double(x) %}{{ x }} * 20{% endmacro %}"}), postgres)
    assert (
        tables == {"c", "d"}
        and "model.shop.c: macros changed" in ran.out
        and "model.shop.d: downstream of model.shop.c" in ran.out
    )
    (table,) = (name for name in postgres.tables() if name.endswith(".d") and name != "analytics.d")
    assert (postgres.sql(f"select id from {table}"), postgres.sql("select id from analytics.d")) == (["20"], ["2"])
    tables, ran = built(live.write({"macros/double.sql": "{% macro double(x) %}{{ x }} * 2{% endmacro %}"}), postgres)
    assert tables == set() and "test: skipped, nothing has changed" in ran.out


def test_a_changed_var_builds_everything(live, postgres):
    tables, ran = built(live.write({"config/dev/dbt.yml": "vars: {n: 2}"}), postgres)
    assert tables == {"a", "b", "c", "d"} and "vars changed" in ran.out


def test_an_unchanged_project_is_not_parsed_for_its_review(live, monkeypatch):
    monkeypatch.setenv("DAGSHIP_DEBUG", "1")
    ran = live.run("dry-run", "--env", "dev", "--review", "5")
    assert "nothing has changed" in ran.out and "ran dbt" not in ran.out
