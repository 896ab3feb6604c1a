import os
import re
import signal
import subprocess
from pathlib import Path

import duckdb
import pytest

from dagship.system import process
from tests.rig import tools
from tests.rig.samples import IN_PODS, PLAIN_DBT

pytestmark = pytest.mark.usefixtures("dbt")


def tables(path):
    with duckdb.connect(path, read_only=True) as database:
        return {
            row[0]
            for row in database.sql(
                "select table_schema || '.' || table_name from information_schema.tables"
            ).fetchall()
        }


def test_compile_parses_once_and_again_only_when_an_input_changes(project, monkeypatch):
    project.write(PLAIN_DBT | {"models/c.sql": "{{ config(alias=env_var('C_NAME', 'c')) }} select 1 as id"})
    assert project.run("compile").out.count("Running with dbt") == 1
    assert "Running with dbt" not in project.run("compile").out + project.run("dags").out
    monkeypatch.setenv("C_NAME", "renamed")
    project.run("compile")
    assert project.json("engine/manifest.json")["nodes"]["model.shop.c"]["alias"] == "renamed"
    assert "Starting full parse" not in project.write({"models/b.sql": None}).run("dags").out
    assert set(project.tasks()) == {"a", "c"}
    assert not (Path.home() / ".dbt").exists()
    assert {path.name for path in project.root.iterdir()} == {"build", "dbt_project.yml", "models", "profiles.yml"}


def test_a_failed_compile_leaves_nothing_stale_to_deploy(project):
    project.write(PLAIN_DBT).run("compile")
    project.write({"models/b.sql": "select 1\nfrom {{ ref('missing') }}"})
    assert "models/b.sql:2: dbt: Compilation Error" in project.run("deploy", code=2).err
    assert not (project / "build/local/bucket").exists()


def test_packages_are_installed_once_and_enter_the_image(project, folder):
    folder("library").write(
        {"dbt_project.yml": "name: library", "models/shared.sql": "select 1 as id", "notes.env": "X=1"}
    )
    project.write(PLAIN_DBT | IN_PODS | {"packages.yml": "packages:\n  - local: ../library"})
    assert "Installing ../library" in project.run("image", "--builder", "kaniko").out
    assert "Installing" not in project.run("dags").out
    assert "library.shared" in project.tasks()
    packages = project / "build/local/image/context/packages"
    assert {str(path.relative_to(packages)) for path in packages.rglob("*.*")} == {
        ".keep",
        "library/dbt_project.yml",
        "library/models/shared.sql",
    }


def test_run_builds_with_vars_and_a_wrong_selection_is_not_green(project):
    project.write(
        PLAIN_DBT
        | {
            "config/base/dbt.yml": "vars: {name: picked, day: '{{ ds }}'}",
            "models/c.sql": "{{ config(alias=var('name')) }} select date '{{ var('day') }}' as d",
        }
    )
    project.run("run", "--", "--select", "a", "c")
    assert tables(project / "shop.duckdb") == {"main.a", "main.picked"}
    assert "1 passed" in project.run("test").out
    assert "selected nothing" in project.run("run", "--", "--select", "tag:nope", code=1).err


def test_failing_sql_stops_the_pipeline_at_its_line(project):
    project.write(PLAIN_DBT | {"models/b.sql": "select\n  id,\n  no_such_column\nfrom {{ ref('a') }}"})
    ran = project.run("ci", code=1)
    assert "models/b.sql:3: model.shop.b failed" in ran.err and "Traceback" not in ran.text
    assert [line.split()[:2] for line in ran.out.splitlines() if line.startswith(("  test ", "  deploy "))] == [
        ["test", "failed"],
        ["deploy", "skipped"],
    ]
    assert not (project / "build/local/bucket").exists()


def test_a_dry_run_finds_bad_sql_reads_no_row_and_leaves_no_schema(project):
    project.write(
        PLAIN_DBT
        | {
            "models/b.sql": "{{ config(materialized='table') }} select error('a row was read: ' || id) as x from {{ ref('a') }}"
        }
    )
    assert "2 passed" in project.run("dry-run").out
    assert (
        "models/c.sql:1"
        in project.write({"models/c.sql": "select nope from {{ ref('a') }}"}).run("dry-run", code=1).err
    )
    assert tables(project / "shop.duckdb") == set()


@pytest.mark.parametrize(
    "files",
    [
        {"macros/schema.sql": "{% macro generate_schema_name(custom, node) %}analytics{% endmacro %}"},
        {
            "snapshots/s.sql": "{% snapshot s %}{{ config(target_schema='analytics', unique_key='id', strategy='check', check_cols='all') }} select 1 as id {% endsnapshot %}"
        },
        {
            "models/c.sql": "{{ config(post_hook='insert into analytics.audit select * from {{ this }}') }} select 1 as id"
        },
    ],
    ids=["macro", "snapshot", "hook"],
)
def test_a_review_that_would_reach_production_is_refused_and_writes_nothing_there(project, postgres, files):
    project.write(PLAIN_DBT | postgres.config() | files)
    assert '"analytics", outside the review' in project.run("test", "--review", "7", code=4).err
    # A node's place is checked before the build, and a hook's statement when its turn comes.
    built_before = {"a", "b"} if "models/c.sql" in files else set()
    assert {re.sub(r"^ci_shop_7_\w+\.", "", name) for name in postgres.tables()} <= built_before


def test_two_reviews_run_at_once_and_production_is_untouched(project, postgres, folder):
    files = PLAIN_DBT | postgres.config() | {"models/c.sql": "{{ config(schema='extra') }} select 1 as id"}
    project.write(files).run("run")
    production = postgres.tables()
    other = folder("other").write(files | {"models/a.sql": "select 12 as id"})
    with tools.serving(["dagship", "test", "--review", "12"], other / "log", cwd=other.root) as child:
        project.write({"models/a.sql": "select 100 as id"}).run("test", "--review", "1")
        assert child.wait(120) == 0, (other / "log").read_text()
    assert len(postgres.tables() - production) == 6 and postgres.sql("select id from analytics.b") == ["1"]
    assert "dropped 2 schemas" in project.run("teardown", "--review", "1").out
    assert {name.rsplit("_", 2 if "extra" in name else 1)[0] for name in postgres.tables() - production} == {
        "ci_shop_12"
    }
    assert production <= postgres.tables()


def test_a_warehouse_that_does_not_answer_is_an_outside_failure(project, postgres):
    postgres.port = tools.free_port()
    assert "Connection refused" in project.write(PLAIN_DBT | postgres.config()).run("run", code=3).err


def test_compile_needs_no_credentials(project, postgres):
    del os.environ["WAREHOUSE_LOGIN"]
    assert "2 nodes, 1 test" in project.write(PLAIN_DBT | postgres.config()).run("compile").out


def test_several_dags_are_selected_by_dbt(project):
    project.write(
        PLAIN_DBT
        | {
            "models/c.sql": "{{ config(tags='hourly') }} select 1 as id",
            "tests/both.sql": "select 1 from {{ ref('a') }}, {{ ref('c') }} where false",
        }
    )
    dags = "dags:\n  - {dag_id: often, select: 'tag:hourly', schedule: '@hourly'}\n  - {dag_id: nightly, exclude: c, schedule: '@daily'}"
    project.write({"config/base/airflow.yml": dags}).run("dags")
    assert (set(project.tasks(dag=0)), set(project.tasks(dag=1))) == ({"c", "test.both"}, {"a", "b"})
    assert "'0 * * * *'" in (project / "build/local/dags/often.py").read_text()
    project.write({"config/base/airflow.yml": dags.replace("tag:hourly", "a tag:hourli")})
    assert "airflow.yml:2: dbt: The selection criterion 'tag:hourli'" in project.run("dags", code=2).err


def test_a_review_builds_the_very_manifest_that_was_checked(project, monkeypatch):
    noisy = "{% if not execute %}{{ log('c is parsed', info=true) }}{% endif %} select 1 as id"
    assert "c is parsed" in project.write(PLAIN_DBT | {"models/c.sql": noisy}).run("compile").out
    monkeypatch.setenv("DBT_PARTIAL_PARSE", "false")
    out = project.run("test", "--review", "1").out
    assert "passed in ci_shop_1_" in out and "c is parsed" not in out


def test_a_dbt_outside_a_virtual_environment_gets_a_process_for_each_command(project, dbt, tmp_path, monkeypatch):
    (wrapper := tmp_path / "bin" / "dbt").parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\necho "$1" >> {tmp_path}/calls\nexec {dbt} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")
    assert "passed in ci_shop_1_" in project.write(PLAIN_DBT).run("test", "--review", "1").out
    assert (tmp_path / "calls").read_text().split() == ["parse", "parse", "run-operation", "build"]


def test_an_option_that_dbt_lacks_is_named(project):
    assert "--nope" in project.write(PLAIN_DBT).run("run", "--", "--nope", code=2).err


@pytest.mark.parametrize("is_ctrl_c", [True, False])
def test_a_stopped_dry_run_cancels_its_query_and_drops_its_schemas(project, postgres, is_ctrl_c):
    slow = {
        "models/b.sql": "{{ config(materialized='table') }} select pg_sleep(300)::text, (select 1 from {{ ref('a') }})"
    }
    project.write(PLAIN_DBT | postgres.config() | slow)
    sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
    with subprocess.Popen(
        ["dagship", "dry-run", "--env", "dev"],
        cwd=project.root,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        process_group=0,
    ) as child:
        tools.until(lambda: postgres.sql(sleeping), "the slow query")
        os.killpg(child.pid, signal.SIGINT) if is_ctrl_c else child.terminate()
        assert (child.stderr.read(), child.wait()) == (b"stopped\n", 130)
    assert not postgres.sql(sleeping) and not postgres.tables()


def test_a_manifest_with_infinity_in_it_is_read(project):
    project.write(PLAIN_DBT | {"models/limits.yml": "models: [{name: b, config: {meta: {most: .inf, least: .nan}}}]"})
    project.run("deploy")
    assert b'"most": Infinity' in (project / "build/local/engine/manifest.json").read_bytes()
    assert set(project.tasks()) == {"a", "b"}


def test_the_pipeline_parses_each_target_once_and_leaves_no_dbt_running(project, monkeypatch):
    monkeypatch.setenv("DAGSHIP_DEBUG", "1")
    started, start = [], process.start
    monkeypatch.setattr(process, "start", lambda *arguments: started.append(start(*arguments)) or started[-1])
    project.write(PLAIN_DBT | {"models/b.sql": "select nope from {{ ref('a') }}"})
    ran = project.run("ci", code=1)
    assert re.findall(r"ran dbt (\S+)", ran.out) == ["parse", "parse", "run-operation", "build"]
    assert len(started) == 3 and all(child.returncode is not None for child in started)
