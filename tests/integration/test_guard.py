"""Real dbt cannot write outside a review, and an ordinary project does not notice the guard."""

import os

import duckdb
import pytest

from tests.rig import tools
from tests.rig.every_kind import EVERY_KIND_DBT, FUNCTIONS
from tests.rig.samples import PLAIN_DBT

TABLE = "{{ config(materialized='table') }} select 1 as id"


@pytest.fixture(params=["postgres", "duckdb"])
def warehouse(request, project, dbt, tmp_path):
    """A function that gives the first column of a query's rows. Live tables lie in the schema analytics."""
    project.write(PLAIN_DBT | {"config/dev/airflow.yml": f"dags_path: {tmp_path}/bucket/dags"})
    if request.param == "postgres":
        server = request.getfixturevalue("postgres")
        project.write(server.config())
        return server.sql

    def sql(text):
        with duckdb.connect(tmp_path / "shop.duckdb") as connection:
            return [str(row[0]) for row in connection.execute(text).fetchall()]

    config = f"path: {tmp_path}/shop.duckdb\nschema: analytics\nthreads: 4"
    project.write({"config/base/dbt.yml": "target: dev\ntarget_type: duckdb", "config/base/duckdb.yml": config})
    return sql


def go_live(project, files):
    project.write(files).run("run", "--env", "dev")
    project.run("deploy", "--env", "dev")


def review(project, files, code=0):
    return project.write(files).run("test", "--env", "dev", "--review", "5", code=code)


def test_no_hook_macro_or_adapter_method_reaches_a_live_table(project, warehouse):
    go_live(project, {"models/queue.sql": TABLE})
    models = {
        "hook": """{{ config(post_hook="delete from {{ ref('queue') }}") }} select * from {{ ref('queue') }}""",
        "macro": "{% do run_query('select 1; update analytics.queue set id = 2') %} select 1 as id",
        "method": "{% do adapter.truncate_relation(ref('queue')) %} select 1 as id",
        "second": "select 1 as id); drop table analytics.queue; select (1",
    }
    ran = review(project, {f"models/{name}.sql": sql for name, sql in models.items()}, code=4)
    for name in models:
        assert f'models/{name}.sql:1: model.shop.{name} writes to "analytics"' in ran.err
    assert "update analytics.queue set id = 2" in ran.err
    assert warehouse("select id from analytics.queue") == ["1"]


def test_a_hook_of_the_run_writes_to_a_table_that_is_not_built_only_in_the_review(project, warehouse):
    by_graph = "{% if execute %}insert into {{ graph.nodes['model.shop.runs'].relation_name }} values (3){% endif %}"
    hooks = f'on-run-end: ["insert into {{{{ ref(\'log\') }}}} values (2)", "{by_graph}"]'
    files = {"models/log.sql": TABLE, "models/runs.sql": TABLE}
    go_live(project, files | {"dbt_project.yml": f"{PLAIN_DBT['dbt_project.yml']}\n{hooks}"})
    review(project, {"models/b.sql": "select 2 as id"})
    (schema,) = warehouse("select schema_name from information_schema.schemata where schema_name like 'ci_shop%'")
    rows = {
        place: warehouse(f"select id from {place}.log union all select id from {place}.runs order by 1")
        for place in (schema, "analytics")
    }
    assert rows == {schema: ["2", "3"], "analytics": ["1", "1", "2", "3"]}


def test_every_kind_of_node_passes_without_config(project, warehouse):
    tools.skip_before_dbt(1, 9)
    # dbt-duckdb has no functions of the kind that the others have.
    functions = FUNCTIONS if (project / "config/base/postgres.yml").exists() else {}
    assert "not checked" not in review(project, EVERY_KIND_DBT | functions).text


@pytest.mark.parametrize("warehouse", ["duckdb"], indirect=True)
def test_rows_that_motherduck_would_stage_in_a_shared_schema_are_staged_in_the_review(project, warehouse):
    profile = (project / "config/base/duckdb.yml").read_text() + "\ncapabilities: {uses_remote_temp_schema: true}"
    incremental = TABLE.replace("table", "incremental")
    go_live(project, {"config/base/duckdb.yml": profile, "models/c.sql": incremental})
    review(project, {"models/c.sql": incremental.replace("1", "2")})
    (schema,) = warehouse("select distinct table_schema from information_schema.tables where table_schema like 'ci_%'")
    assert warehouse(f"select id from {schema}.c order by 1") == ["1", "2"]


def test_a_function_that_writes_is_not_called_and_a_foreign_key_stays_off_live_tables(project, dbt, postgres, tmp_path):
    files = PLAIN_DBT | postgres.config() | {"config/dev/airflow.yml": f"dags_path: {tmp_path}/bucket/dags"}
    go_live(project, files | {"models/queue.sql": TABLE})
    postgres.sql("create function wipe() returns int as 'delete from analytics.queue returning id' language sql")
    postgres.sql("create function twice(a int) returns int as 'select 2 * a' language sql")
    key = "alter table {{ this }} add foreign key (id) references {{ ref('queue') }} (id)"
    ran = review(
        project, {"models/c.sql": f'{{{{ config(materialized="table", post_hook="{key}") }}}} select twice(1) as id'}
    )
    assert "1 not checked" in ran.out and postgres.sql("select count(*) from pg_constraint where contype = 'f'") == [
        "0"
    ]
    assert "calls wipe()" in review(project, {"models/c.sql": TABLE.replace("1", "wipe()")}, code=4).err
    assert postgres.sql("select id from analytics.queue") == ["1"]


def test_config_allows_a_statement_and_skips_a_hook(project, dbt, postgres):
    postgres.sql("create table public.audit (id int)")
    files = {
        "dbt_project.yml": PLAIN_DBT["dbt_project.yml"] + "\non-run-start: drop table public.audit",
        "models/a.sql": "{{ config(post_hook=['insert into public.audit values (1)', 'call nope()']) }} select 1 as id",
        "config/dev/dbt.yml": "review_allow: insert into public.audit *\nreview_skip_hooks: [call *, drop table *]",
    }
    ran = review(project, PLAIN_DBT | postgres.config() | files)
    assert "2 not checked" in ran.out and postgres.sql("select id from public.audit") == ["1"]


def test_a_python_model_runs_only_if_it_is_allowed(project, dbt):
    files = {"models/c.py": "def model(dbt, session):\n    return session.sql('select 1 as id')"}
    assert "python model.shop.c" in project.write(PLAIN_DBT | files).run("test", "--review", "1", code=4).err
    project.write({"config/base/dbt.yml": "review_allow: python model.shop.c"}).run("test", "--review", "1")


def test_a_dbt_that_cannot_be_guarded_builds_no_hook_and_no_writing_macro(project, dbt, tmp_path, monkeypatch):
    (wrapper := tmp_path / "bin" / "dbt").parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {dbt} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")
    files = {
        "models/hook.sql": "{{ config(post_hook='delete from t') }} select 1 as id",
        "models/writer.sql": "{{ wipe() }} select 1 as id",
        "models/reader.sql": "{% do run_query('select 1') %} select 1 as id",
        "macros/wipe.sql": "{% macro wipe() %}{% do run_query('delete from t') %}{% endmacro %}",
    }
    ran = project.write(PLAIN_DBT | files).run("test", "--review", "1", code=4)
    assert "models/hook.sql" in ran.err and "models/writer.sql" in ran.err and "reader" not in ran.err
