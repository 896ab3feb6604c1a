"""On PostgreSQL a view holds on to the columns that it reads."""

import pytest

from tests.rig.samples import PLAIN_DBT

ORDERS = "{{ config(materialized='incremental', on_schema_change='sync_all_columns') }} select %s from {{ ref('a') }}"
LIVE = {
    "models/a.sql": "{{ config(materialized='table') }} select 1 as id, cast(2.5 as numeric(4, 1)) as price, 'x' as note",
    "models/orders.sql": ORDERS % "id, price, note",
    "models/prices.sql": "select id, price from {{ ref('orders') }}",
    # Production replaces `a` first, and that takes this view along.
    "models/joined.sql": "select orders.note from {{ ref('orders') }} orders, {{ ref('a') }} a",
}


@pytest.fixture
def live(project, dbt, postgres, tmp_path):
    project.write(PLAIN_DBT | postgres.config() | LIVE | {"config/dev/airflow.yml": f"dags_path: {tmp_path}/dags"})
    project.run("run", "--env", "dev"), project.run("deploy", "--env", "dev")
    return project


def review(project, files, code=0):
    return project.write(files).run("test", "--env", "dev", "--review", "5", code=code)


@pytest.mark.parametrize("hook", ["select 1", pytest.param("truncate analytics.a", marks=pytest.mark.full)])
def test_an_open_review_does_not_keep_production_from_dropping_a_column(live, postgres, hook):
    files = {
        "models/export.sql": "select *, replace('it''s\\', '\\', '') as \"Odd name\" from {{ ref('orders') }}",
        "models/kept.sql": "{{ config(materialized='materialized_view') }} select price, note from {{ ref('orders') }}",
        "models/last.sql": f"{{{{ config(post_hook='{hook}') }}}} select kept.* from {{{{ ref('kept') }}}}, {{{{ ref('export') }}}}",
    }
    review(live, files, code=0 if hook == "select 1" else 4)
    made = {name.split(".")[1]: name for name in postgres.tables() if name.startswith("ci_")}
    assert postgres.sql(f"select * from {made['export']}") == ["1|2.5|x|it's"]
    assert postgres.sql(f"select * from {made['last' if hook == 'select 1' else 'kept']}") == ["2.5|x"]
    postgres.sql("drop view analytics.joined; alter table analytics.orders drop column note")
    live.run("teardown", "--env", "dev", "--review", "5")
    assert not [name for name in postgres.tables() if name.startswith("ci_")]


def test_a_column_that_a_live_view_reads_cannot_be_dropped(live, postgres):
    without_note = {"models/orders.sql": ORDERS % "id, price", "models/joined.sql": "select 1 as note"}
    review(live, without_note)
    assert {name.split(".")[1] for name in postgres.tables() if name.startswith("ci_")} == {
        "orders",
        "prices",
        "joined",
    }
    ran = review(
        live, {"models/orders.sql": ORDERS % "id", "models/prices.sql": "select id from {{ ref('orders') }}"}, 1
    )
    assert "works only after a full refresh of orders" in ran.err and "analytics.prices" in ran.err
    assert "depends on column price" in live.run("run", "--env", "dev", code=1).text
