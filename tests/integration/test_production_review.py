"""A review in production checks production's own SQL, and still writes only inside the review."""

import pytest

from tests.rig.samples import PLAIN_DBT

LONG = "a_schema_whose_name_leaves_no_room_for_a_prefix"
PROJECT = {
    "config/base/dbt.yml": "target: prod\ntarget_type: postgres\nreview_target: ci",
    "macros/naming.sql": """
        {% macro generate_schema_name(custom, node) %}{{ generate_schema_name_for_env(custom, node) }}{% endmacro %}
        """,
    "models/a.sql": "{{ config(schema='marts', materialized='table') }} select 1 as id, 'new' as state",
    "models/b.sql": f"{{{{ config(schema='{LONG}') }}}} select id from {{{{ ref('a') }}}}",
    "snapshots/states.sql": """
        {% snapshot states %}
        {{ config(target_schema='history' if target.name == 'prod' else target.schema,
                  unique_key='id', strategy='check', check_cols='all') }}
        select * from {{ ref('a') }}
        {% endsnapshot %}
        """,
    "tests/stored.sql": "{{ config(store_failures=true) }} select * from {{ ref('a') }} where id is null",
}


@pytest.fixture
def live(project, dbt, postgres, tmp_path):
    project.write(PLAIN_DBT | postgres.config() | PROJECT | {"config/prod/airflow.yml": f"dags_path: {tmp_path}/dags"})
    project.commit()
    project.run("run", "--env", "prod"), project.run("deploy", "--env", "prod")
    return project


def test_nodes_are_moved_into_the_review_and_sql_sees_the_targets_own_name(live, postgres):
    before = postgres.tables()
    live.write({"models/a.sql": PROJECT["models/a.sql"].replace("'new'", "'{{ target.name }}'")})
    live.run("test", "--env", "prod", "--review", "5")
    made = {name.split(".")[1]: name for name in postgres.tables() - before}
    assert made.keys() == {"a", "b", "states", "stored"} and all(
        name.startswith("ci_shop_5_") for name in made.values()
    )
    assert postgres.sql(f"select state from {made['states']} order by dbt_valid_from") == ["new", "prod"]
    assert postgres.sql("select state from marts.a union all select state from history.states") == ["new", "new"]

    live.write({"models/b.sql": "select {{ 'nope' if target.name == 'prod' else 'id' }} from {{ ref('a') }}"}).commit()
    ran = live.run("ci", "--env", "prod", "--deploy", code=1)
    assert "models/b.sql:1" in ran.err and "release 2" not in live.run("status", "--env", "prod").text
    live.run("teardown", "--env", "prod", "--review", "5")
    assert not [name for name in postgres.tables() - before if name.startswith("ci_shop_5_")]


def test_elsewhere_sql_that_review_target_hides_is_not_checked(project, dbt):
    files = {
        "config/dev/dbt.yml": "review_target: ci",
        "macros/naming.sql": "{% macro generate_schema_name(custom, node) %}\n"
        "{{ target.schema if target.name == 'ci' else 'marts' }}\n{% endmacro %}",
        "models/b.sql": "select\n{{ 'nope' if target.name == 'dev' else 'id' }} from {{ ref('a') }}",
    }
    project.write(PLAIN_DBT | files).run("test", "--env", "dev", "--review", "5")
    findings = project.json("reports/test.json", "dev")["findings"]
    assert [(each["file"], each["line"]) for each in findings if each["status"] != "passed"] == [("models/b.sql", 2)]


def test_jinja_that_goes_by_the_schema_is_not_checked_and_a_refusal_replaces_the_report(project, dbt):
    hook = "{{ config(post_hook=\"{%% if %s %%}delete from main.a{%% endif %%}\") }} select id from {{ ref('a') }}"
    files = {"models/b.sql": hook % "this.schema == 'main'", "models/c.sql": "select '{{ this.schema }}' = 'x' as same"}
    project.write(PLAIN_DBT | files).run("test", "--review", "5")
    findings = project.json("reports/test.json")["findings"]
    assert [each["name"] for each in findings if each["status"] != "passed"] == ["part of models/b.sql"]
    project.write({"models/b.sql": hook % "true"}).run("test", "--review", "5", code=4)
    assert project.json("reports/test.json")["status"] == "failed"
