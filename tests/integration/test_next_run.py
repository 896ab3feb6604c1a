"""A review's verdict is that of plain `dbt build` on a copy of the live warehouse."""

import json
import shutil

import duckdb
import pytest

from dagship.engines.dbt import live_tables
from tests.rig import tools
from tests.rig.bigquery import DryRuns, Table, refusal
from tests.rig.postgres import PASSWORD, Database

EVENTS = """
    {{ config(materialized='incremental', unique_key='id', incremental_strategy='delete+insert'%s) }}
    select id, amount%s from {{ ref('source_rows') }}
    {%% if is_incremental() %%} where id >= (select max(%s) from {{ this }}) {%% else %%} where %s > 0 {%% endif %%}
"""
SNAPSHOT = """
    {%% snapshot history %%}
    {{ config(unique_key='id', strategy='check', check_cols=['amount']%s) }} select id, amount from {{ ref('source_rows') }}
    {%% endsnapshot %%}
"""


def events(config="", columns="", latest="id", first="id"):
    return EVENTS % (config, columns, latest, first)


SHOP = {
    "dbt_project.yml": "name: shop\nprofile: shop",
    "models/source_rows.sql": "{{ config(materialized='table') }} select 1 as id, 10 as amount union all select 2, 20",
    "models/events.sql": events(),
    "models/report.sql": "select id, amount from {{ ref('events') }}",
    "seeds/codes.csv": "code,label\n1,one\n",
    "snapshots/history.sql": SNAPSHOT % "",
}


class Warehouse:
    """A project on DuckDB or PostgreSQL, and plain dbt as its judge."""

    def __init__(self, project, dbt, postgres, scratch):
        self.project, self.dbt, self.postgres, self.scratch = project, dbt, postgres, scratch
        self.file = project / "shop.duckdb"
        config = {
            "config/base/dbt.yml": "target: env_execution\ntarget_type: duckdb",
            "config/base/duckdb.yml": f"path: {self.file}\nschema: analytics",
        }
        project.write(postgres.config() if postgres else config)
        project.write({"config/dev/airflow.yml": f"dags_path: {scratch}/bucket/dags"})

    def sql(self, statement):
        if self.postgres:
            return self.postgres.sql(statement)
        with duckdb.connect(self.file) as database:
            return ["|".join(map(str, row)) for row in database.execute(statement).fetchall()]

    def go_live(self, files):
        self.project.write(files).run("run", "--env", "dev")
        self.deploy({})

    def deploy(self, files):
        self.project.write(files).run("deploy", "--env", "dev")

    def in_review(self):
        rows = self.sql("select table_name, table_schema from information_schema.tables where table_schema like 'ci%'")
        return {row.split("|")[0]: "{1}.{0}".format(*row.split("|")) for row in rows}

    def live_rows(self):
        names = self.sql("select table_name from information_schema.tables where table_schema = 'analytics'")
        return {name: sorted(self.sql(f"select * from analytics.{name}")) for name in names}

    def passes_in_production(self):
        if self.postgres:
            copy = f"{self.postgres.name}_copy"
            for statement in (
                f"drop database if exists {copy}",
                f"create database {copy} template {self.postgres.name}",
            ):
                Database(self.postgres.port, "postgres").sql(statement)
            login = {"host": "127.0.0.1", "port": self.postgres.port, "user": "postgres", "password": PASSWORD}
            output = {"type": "postgres", "dbname": copy, **login}
        else:
            output = {"type": "duckdb", "path": str(shutil.copy(self.file, self.scratch))}
        profile = {"shop": {"target": "copy", "outputs": {"copy": output | {"schema": "analytics"}}}}
        (self.scratch / "profiles.yml").write_text(json.dumps(profile))
        folders = ("--profiles-dir", self.scratch, "--target-path", self.scratch / "target", "--log-path", self.scratch)
        done = tools.run(self.dbt, "build", *folders, cwd=self.project.root, check=False)
        assert done.returncode in (0, 1), done.stdout
        return done.returncode == 0

    def review(self, files, *, is_green, command="test"):
        """Both the review and the judge must give this verdict, and the live tables stay as they are."""
        before = self.live_rows()
        ran = self.project.write(files).run(command, "--env", "dev", "--review", "5", code=0 if is_green else 1)
        assert self.live_rows() == before
        assert self.passes_in_production() == is_green
        return ran


@pytest.fixture
def on_duckdb(project, dbt, tmp_path):
    return Warehouse(project, dbt, None, tmp_path)


@pytest.fixture
def on_postgres(project, dbt, postgres, tmp_path):
    return Warehouse(project, dbt, postgres, tmp_path)


@pytest.fixture(params=[pytest.param("on_duckdb", marks=pytest.mark.full), "on_postgres"])
def warehouse(request):
    return request.getfixturevalue(request.param)


def test_what_works_only_after_a_full_refresh_is_red_and_says_so(warehouse):
    warehouse.go_live(SHOP | {"models/other.sql": events()})
    breaking = {
        "models/other.sql": events(latest="typo"),
        "models/events.sql": events(columns=", 1 as extra"),
        "models/report.sql": "select id, extra from {{ ref('events') }}",
        "snapshots/history.sql": SNAPSHOT % ", snapshot_meta_column_names={'dbt_valid_to': 'until'}",
        "seeds/codes.csv": "code,label\nx,one\n",
    }
    err = warehouse.review(breaking, is_green=False).err
    for node, table in [("other", "other"), ("report", "events"), ("history", "history"), ("codes", "codes")]:
        assert f"shop.{node} failed: it works only after a full refresh of {table}," in err


@pytest.mark.full
def test_a_change_that_the_live_table_takes_is_green_and_keeps_its_rows(warehouse):
    warehouse.go_live(SHOP)
    warehouse.sql("insert into analytics.events values (0, 5)")
    change = {
        "models/events.sql": events(", on_schema_change='append_new_columns'", ", 1 as extra"),
        "models/report.sql": "select id, extra from {{ ref('events') }}",
    }
    warehouse.review(change, is_green=True)
    assert warehouse.sql(f"select id from {warehouse.in_review()['report']} order by id") == ["0", "1", "2"]


@pytest.mark.full
def test_what_fails_from_nothing_is_red_unless_a_clone_with_all_rows_passes(on_postgres, monkeypatch):
    on_postgres.go_live(SHOP)
    ran = on_postgres.review({"models/events.sql": events(first="typo")}, is_green=True)
    assert "1 warned" in ran.out and "so a full refresh would fail" in ran.err
    monkeypatch.setattr(live_tables, "MOST_ROWS", 1)
    ran = on_postgres.project.run("test", "--env", "dev", "--review", "5", code=1)
    assert "events failed: it cannot be built from nothing" in ran.err


@pytest.mark.full
def test_a_day_that_the_live_table_already_holds_fails_no_review(on_postgres):
    daily = """
        {{ config(materialized='incremental', incremental_strategy='append') }}
        select date '{{ var("day", "2000-01-01") }}' as day %s
    """
    files = {
        "dbt_project.yml": SHOP["dbt_project.yml"],
        "config/dev/dbt.yml": "vars: {day: '{{ ds }}'}",
        "models/daily.sql": daily % "",
        "models/daily.yml": "models: [{name: daily, columns: [{name: day, data_tests: [unique]}]}]",
        "models/below.sql": "select day from {{ ref('daily') }}",
    }
    on_postgres.go_live(files)
    ran = on_postgres.review({"models/daily.sql": daily % "where true"}, is_green=True)
    assert "2 passed, 1 warned" in ran.out and "it passes for a new day" in ran.err
    on_postgres.review({"models/daily.sql": daily % "from generate_series(1, 2)"}, is_green=False)


@pytest.mark.full
def test_where_the_warehouse_refuses_a_clone_the_live_table_is_not_checked(on_postgres):
    on_postgres.go_live(SHOP)
    on_postgres.sql("""
        create function refuse() returns event_trigger language plpgsql as $$ begin
          if current_query() like '%including all%' then raise 'no clones here'; end if;
        end $$;
        create event trigger refuse on ddl_command_start execute function refuse()
    """)
    ran = on_postgres.review({"models/events.sql": events(first="amount")}, is_green=True)
    assert "2 passed, 1 not checked" in ran.out and "no clones here" in ran.err


@pytest.mark.full
def test_a_reader_without_a_ref_is_not_checked(on_postgres):
    on_postgres.go_live(SHOP)
    readers = {
        "models/by_name.sql": 'select amount from "analytics".source_rows',
        "models/by_source.sql": "select amount from {{ source('own', 'source_rows') }}",
        "models/own.yml": "sources: [{name: own, schema: analytics, tables: [{name: source_rows}]}]",
    }
    assert "not checked" not in on_postgres.review(readers, is_green=True).text
    on_postgres.go_live({})
    edit = {"models/source_rows.sql": SHOP["models/source_rows.sql"].replace("20", "30")}
    err = on_postgres.review(edit, is_green=True).err
    assert all(f"{name}: it reads source_rows without ref()" in err for name in ("by_name", "by_source"))


@pytest.mark.full
def test_a_clone_keeps_its_constraints_and_draws_from_no_live_sequence(warehouse):
    log = """
        {{ config(materialized='incremental', incremental_strategy='append', on_schema_change='append_new_columns') }}
        select %s as id
    """
    warehouse.go_live({"dbt_project.yml": SHOP["dbt_project.yml"], "models/log.sql": log % 1})
    more = (
        ", twice int generated always as (id * 2) stored, i int generated always as identity"
        if warehouse.postgres
        else ""
    )
    warehouse.sql(
        "drop table analytics.log; create sequence analytics.numbers;"
        "create table analytics.log (id int unique, n int primary key default nextval('analytics.numbers'),"
        f" label text default 'x' || nextval('analytics.numbers'){more});"
        "insert into analytics.log (id) values (1)"
    )
    warehouse.review({"models/log.sql": log % 2}, is_green=True)
    assert warehouse.sql(f"select id from {warehouse.in_review()['log']} where n >= id order by id") == ["1", "2"]
    assert warehouse.sql("select nextval('analytics.numbers')") == ["3"]
    warehouse.review({"models/log.sql": log % "2 - 1"}, is_green=False)


@pytest.mark.full
def test_a_table_too_large_to_copy_starts_empty_and_is_reported_as_not_checked(on_postgres, monkeypatch):
    monkeypatch.setattr(live_tables, "MOST_ROWS", 1)
    has_rows = {"tests/has_rows.sql": "select 1 from {{ ref('events') }} having count(*) = 0"}
    on_postgres.go_live(SHOP | has_rows)
    ran = on_postgres.review({"models/events.sql": events(first="amount")}, is_green=True)
    assert "3 passed, 1 not checked" in ran.out and "started from an empty table" in ran.err
    results = on_postgres.project.json("reports/run_results.json", "dev")["results"]
    assert [(item["unique_id"], item["status"]) for item in results] == [("test.shop.has_rows", "pass")]


@pytest.mark.full
def test_a_seed_cannot_replace_a_live_view(on_postgres):
    on_postgres.go_live(SHOP)
    ran = on_postgres.review({"models/report.sql": None, "seeds/report.csv": "id\n1\n"}, is_green=False)
    assert "it is a view" in ran.err


@pytest.mark.full
def test_a_unit_test_that_mocks_this_passes_when_everything_is_built(warehouse):
    warehouse.go_live(SHOP)
    unit_test = """
        unit_tests:
          - name: takes_new_rows
            model: events
            overrides: {macros: {is_incremental: true}}
            given:
              - {input: "ref('source_rows')", rows: [{id: 1}, {id: 3}]}
              - {input: this, rows: [{id: 2}]}
            expect: {rows: [{id: 3}]}
    """
    change = {"models/unit.yml": unit_test, "config/dev/dbt.yml": "vars: {new: 1}"}
    warehouse.review(change, is_green=True)


@pytest.mark.full
def test_a_model_calls_the_reviews_own_function(on_postgres):
    function = """
        functions:
          - {name: twice, arguments: [{name: x, data_type: integer}], returns: {data_type: integer}}
    """
    files = {
        "dbt_project.yml": SHOP["dbt_project.yml"],
        "functions/twice.sql": "select x * 2",
        "functions/twice.yml": function,
        "models/four.sql": "{{ config(materialized='table') }} select {{ function('twice') }}(2) as n",
        "tests/is_four.sql": "select 1 from {{ ref('four') }} where n <> 4",
    }
    on_postgres.go_live(files)
    on_postgres.review({"functions/twice.sql": "select x * 3"}, is_green=False)
    assert on_postgres.sql(f"select n from {on_postgres.in_review()['four']}") == ["6"]


@pytest.mark.full
def test_a_release_that_has_not_run_yet_is_built_where_the_change_reads_it(on_postgres):
    wide = "{{ config(materialized='table') }} select id, amount as %s from {{ ref('source_rows') }}"
    on_postgres.go_live(SHOP | {"models/wide.sql": wide % "old"})
    on_postgres.deploy({"models/wide.sql": wide % "new"})
    on_postgres.deploy({"models/unrelated.sql": "select 1 as id"})
    on_postgres.review({"models/reader.sql": "select old from {{ ref('wide') }}"}, is_green=False)
    on_postgres.review({"models/reader.sql": "select new from {{ ref('wide') }}"}, is_green=True)
    assert on_postgres.in_review().keys() == {"wide", "reader"}


@pytest.mark.full
@pytest.mark.parametrize("command", ["test", "dry-run"])
def test_a_first_release_that_has_not_run_yet_fails_no_review(on_postgres, command):
    on_postgres.deploy(SHOP)
    ran = on_postgres.review(
        {"models/reader.sql": "select id from {{ ref('report') }}"}, is_green=True, command=command
    )
    assert "4 passed" in ran.out


def test_a_dry_run_passes_what_fails_only_without_rows(on_postgres):
    pivot = """
        {% set query = 'select id from ' ~ ref('source_rows') %}
        {% set ids = run_query(query).columns[0].values() if execute else [] %}
        select 0 as total {% for id in ids %}, {{ id }} as id_{{ id }} {% endfor %}
    """
    files = {
        "models/aliased.sql": "select o.id from {{ ref('source_rows') }} o",
        "models/below.sql": "select id from {{ ref('aliased') }}",
        "models/pivot.sql": pivot,
        "models/of_pivot.sql": "select id_2 from {{ ref('pivot') }}",
    }
    assert "9 passed" in on_postgres.review(SHOP | files, is_green=True, command="dry-run").out
    assert not on_postgres.in_review()


@pytest.mark.full
def test_a_dry_run_starts_from_the_shape_of_the_live_table(on_duckdb):
    on_duckdb.go_live(SHOP)
    ran = on_duckdb.review({"models/events.sql": events(latest="typo")}, is_green=False, command="dry-run")
    assert "works only after a full refresh" in ran.err and not on_duckdb.in_review()


def test_a_model_that_opts_out_of_the_dry_run_is_not_checked_and_nor_are_its_children(on_duckdb):
    opted_out = "{{ config(meta={'dagship': {'dry_run': false}}) }} select id, amount from nowhere"
    project = on_duckdb.project.write(SHOP | {"models/events.sql": opted_out})
    assert "3 passed, 2 not checked" in project.run("dry-run").out
    project.run("dags")
    assert "dry_run" not in (project / "build/local/dags/shop.py").read_text()


def test_a_param_in_a_var_takes_the_dags_default(on_duckdb):
    files = {
        "dbt_project.yml": SHOP["dbt_project.yml"],
        "config/base/airflow.yml": "dag: {params: {days: 7}}",
        "config/dev/dbt.yml": "vars: {days: '{{ params.days }}'}",
        "models/span.sql": "select {{ var('days') }} as days",
    }
    on_duckdb.project.write(files).run("run", "--env", "dev")
    assert on_duckdb.sql("select days from analytics.span") == ["7"]
    on_duckdb.project.run("compile", "--env", "dev")
    edited = on_duckdb.project.write({"config/base/airflow.yml": "dag: {params: {days: 8}}"})
    assert "unchanged" not in edited.run("compile", "--env", "dev").out
    on_duckdb.project.write({"config/base/airflow.yml": None})
    assert "dag.params" in on_duckdb.project.run("run", "--env", "dev", code=2).err


@pytest.mark.full
def test_on_bigquery_what_needs_a_new_table_or_column_is_not_checked(project, monkeypatch):
    with DryRuns(dict.fromkeys(("raw.small", "d.wider"), Table({"id": "int64"}))) as server:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", server.url)
        absent = refusal(404, "notFound", "Not found: Table p:d.new was not found in location EU").reply
        # Every query that is really run is answered so, whichever route it takes.
        server.intercept = lambda request, answer: (
            answer() if request.method == "GET" or b'"dryRun":true' in request.body else absent
        )
        query = "{%% do run_query('select id from ' ~ %s) %%} select 1 as id"
        files = {
            "dbt_project.yml": SHOP["dbt_project.yml"],
            "config/dev/dbt.yml": "target_type: bigquery\ndbt_version: 1.11",
            "config/dev/bigquery.yml": f"""
                method: oauth-secrets
                token: "{{{{ env_var('TOKEN', 'dummy') }}}}"
                project: p
                dataset: d
                api_endpoint: {server.url}
                """,
            "models/new.sql": "select id from raw.small",
            "models/pivot.sql": query % "ref('new')",
            "models/wider.sql": "select id, id as extra from raw.small",
            "models/reader.sql": "select extra from {{ ref('wider') }}",
            "models/apart.sql": "{{ config(meta={'dagship': {'dry_run': false}}) }} select nope",
        }
        assert "2 passed, 3 not checked" in project.write(files).run("dry-run", "--env", "dev").out
        ran = project.write({"models/pivot.sql": query % "'d.new'"}).run("dry-run", "--env", "dev", code=3)
        assert "Not found: Table" in ran.err
