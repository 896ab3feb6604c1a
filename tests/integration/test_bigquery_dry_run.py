import time

import pytest

from dagship.config.dbt import Budget
from dagship.engines import bigquery_dry_run, bigquery_script
from dagship.engines.bigquery import BigQuery
from dagship.engines.bigquery_dry_run import Statement
from dagship.errors import ServiceFailed, Where
from tests.rig.bigquery import DryRuns, Table, refusal

TABLES = {
    "raw.small": Table({"id": "int64", "seen": "timestamp", "day": "date"}, size=10),
    "raw.large": Table({"id": "int64", "day": "date"}, size=2**40),
    "raw.guarded": Table({"id": "int64", "day": "date"}, needs_filter_on="day"),
    "raw.private": Table({"id": "int64"}, is_forbidden=True),
}
GOOD = "select id from raw.small"


@pytest.fixture
def server(monkeypatch):
    with DryRuns(dict(TABLES)) as fake:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", fake.url)
        yield fake


@pytest.fixture
def no_waits(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)


def statement(*sql, **options):
    return Statement("p.d.own", Where("model.sql"), sql, **options)


def check(*statements, project="p"):
    return bigquery_dry_run.check(BigQuery(project, "EU"), statements, Budget(max_bytes="1 GiB"))


def refuse(server, word, status, reason, message, times=1000):
    refusals = [refusal(status, reason, message).reply] * times
    server.intercept = lambda request, answer: (
        refusals.pop() if word in request.body.decode() and refusals else answer()
    )


@pytest.mark.parametrize(
    ("given", "status", "said"),
    [
        (statement("select id from raw.private"), "failed", "Access Denied"),
        (statement("select id from raw.private", upstream=[("raw", "private")]), "unchecked", "may not be read"),
        (statement("select id from elsewhere.raw.small"), "failed", "Not found: Project elsewhere"),
        (statement("select id from d.orders", upstream=[("d", "orders")]), "unchecked", "upstream is new"),
        (statement("select id from typo.orders", upstream=[("d", "orders")]), "failed", "Not found"),
        (statement("delete from raw.small where true"), "unchecked", "may not write"),
        (statement("select id from raw.large"), "failed", "max_bytes is 1.0 GiB"),
        (statement("select id from raw.large", is_view=True), "passed", ""),
        (statement("select nope from raw.large", is_view=True), "failed", "Unrecognized name"),
        (statement("select id from raw.guarded"), "failed", "without a filter"),
        (statement("select id from raw.guarded", is_view=True), "passed", ""),
        (statement("select id from raw.guarded", is_batched=True), "unchecked", "known only when it runs"),
        (statement("declare d date; select id from raw.large where day > d"), "unchecked", "known only when it runs"),
        (statement("declare d date; select d from raw.large"), "failed", "max_bytes"),
        (statement("call d.prepare(); select nope"), "unchecked", "stops at the script's CALL"),
        (statement("create temp table t as select 1 as id; select id from t"), "unchecked", "temporary table"),
        (statement("select id from d.own", GOOD), "unchecked", "The query of its first run passed"),
        (statement("select id from raw.small where id > day", upstream_changed=True), "unchecked", "has changed"),
        (statement("select id from raw.small where id > day"), "failed", "No matching signature"),
        (statement("select coalesse(1)", upstream_changed=True), "failed", "Function not found"),
        (statement("select nope", upstream_changed=True, upstream_keeps_columns=lambda: True), "failed", "nope"),
        (statement("select id from d.typo", GOOD), "failed", "d.typo"),
    ],
)
def test_each_statement_gets_a_verdict_of_its_own(server, given, status, said):
    result, other = check(given, statement(GOOD))
    assert (result.status, other.status, other.bytes) == (status, "passed", 10) and said in result.message
    assert not given.is_view or not (result.bytes or result.dollars)


@pytest.mark.parametrize(
    ("sql", "keyword"),
    [
        ('select \';if\', """a\n;call""" -- ;while\n/* ;for */ ;', None),
        ("create temp function f(x int64) as (x); (select f(1))", None),
        ("declare a int64; set a = 1; create table d.t as select a", None),
        ("declare a int64; create temp function f(x int64) as (x); select f(a)", "CREATE"),
        ("drop table d.t; select 1", "DROP"),
        ("if true then select 1; end if", "IF"),
        ("execute immediate 'select nope'", "EXECUTE"),
    ],
)
def test_where_the_dry_run_of_a_script_stops(sql, keyword):
    assert bigquery_script.stops_at(sql) == keyword


def test_a_rate_limit_is_waited_out(server, no_waits):
    refuse(server, "small", 403, "rateLimitExceeded", "Exceeded rate limits", times=2)
    assert [result.status for result in check(statement(GOOD))] == ["passed"] and len(server.requests) == 3


@pytest.mark.parametrize(
    ("status", "reason"), [(403, "quotaExceeded"), (403, "rateLimitExceeded"), (500, "internalError")]
)
def test_no_answer_hides_no_other_verdict_and_is_never_green(server, no_waits, status, reason):
    refuse(server, "guarded", status, reason, "Not now")
    unanswered = statement("select id from raw.guarded")
    results = check(unanswered, statement("select nope"), statement(GOOD))
    assert [result.status for result in results] == ["unchecked", "failed", "passed"]
    with pytest.raises(ServiceFailed, match="Not now"):
        check(unanswered, statement(GOOD))


def test_a_spent_quota_is_not_asked_again_for_every_statement(server):
    refuse(server, "", 403, "quotaExceeded", "Quota exceeded")
    with pytest.raises(ServiceFailed, match="Quota exceeded"):
        check(*[statement(GOOD)] * 100)
    assert len(server.requests) < 20


@pytest.mark.parametrize(
    ("reason", "message"),
    [
        ("accessDenied", "Access Denied: Project p: User does not have bigquery.jobs.create permission in project p."),
        ("billingNotEnabled", "Billing has not been enabled for this project."),
        ("accessNotConfigured", "BigQuery API has not been used in project p before or it is disabled."),
    ],
)
def test_a_project_that_cannot_run_jobs_is_no_fault_of_a_statement(server, reason, message):
    refuse(server, "", 403, reason, message)
    with pytest.raises(ServiceFailed, match=message):
        check(statement(GOOD))


def test_a_missing_project_is_no_fault_of_a_statement(server):
    with pytest.raises(ServiceFailed, match="Not found: Project gone"):
        check(statement(GOOD), project="gone")


def incremental(column, partition, strategy="insert_overwrite"):
    config = f"materialized='incremental', incremental_strategy='{strategy}', partition_by={partition}"
    condition = f"{{% if is_incremental() %}} where {column} > _dbt_max_partition {{% endif %}}"
    return f"{{{{ config({config}) }}}} select * from raw.small {condition}"


def test_dbts_nodes_are_sent_as_its_macros_send_them(project, server):
    header = (
        "{% call set_sql_header(config) %} create temp function {{ var('name') }}(x int64) returns float64"
        " language js as 'if (x) { return 1; }'; {% endcall %} select mine(id) as n from raw.small"
    )
    table = "{{ config(materialized='table') }}"
    models = {
        "by_day": (incremental("day", {"field": "day"}), "passed"),
        "by_time": (incremental("seen", {"field": "seen", "data_type": "TIMESTAMP"}), "passed"),
        "wrong_type": (incremental("seen", {"field": "day"}), "failed"),
        "merged": (incremental("day", {"field": "day"}, "merge"), "failed"),
        "with_header": (table + header, "passed"),
        "view_with_header": (header, "failed"),
        "large_view": ("select id from raw.large", "passed, 0 B"),
        "large_materialized": ("{{ config(materialized='materialized_view') }} select id from raw.large", "failed"),
        "semicolon": (f"{table} {GOOD};", "failed"),
        "commented": (f"{table} select id from {{{{ ref('inlined') }}}} -- the end", "passed"),
        "forbidden": ("select id from raw.private", "failed"),
        "custom": ("{{ config(materialized='by_period') }} select id from raw.small where __PERIOD__", "cannot be"),
    }
    server.tables |= {f"d.{name}": TABLES["raw.small"] for name in ("by_day", "by_time", "wrong_type", "merged")}
    project.write({f"models/{name}.sql": sql for name, (sql, _) in models.items()})
    project.write(
        {
            "dbt_project.yml": "name: shop\nprofile: shop",
            "config/dev/dbt.yml": "target_type: bigquery\ndbt_version: 1.11\nmax_bytes: 1 GiB\nvars: {name: mine}",
            "config/dev/bigquery.yml": f"""
                method: oauth-secrets
                token: "{{{{ env_var('TOKEN', 'dummy') }}}}"
                project: p
                dataset: d
                api_endpoint: {server.url}
                """,
            "models/inlined.sql": "{{ config(materialized='ephemeral') }}" + GOOD,
            "models/in_python.py": "def model(dbt, session):\n    dbt.config(materialized='table')\n    return 1",
            "snapshots/history.sql": "{% snapshot history %}"
            "{{ config(unique_key='id', strategy='timestamp', updated_at='seen') }} select * from raw.small"
            "{% endsnapshot %}",
            "tests/adds_up.sql": "{{ config(fail_calc='sum(id)') }}" + GOOD,
            "tests/bad_sum.sql": "{{ config(fail_calc='sum(nope)') }}" + GOOD,
        }
    )
    out = project.run("dry-run", "--env", "dev", code=1).out
    expected = {f"model.shop.{name}": verdict for name, (_, verdict) in models.items()} | {
        "model.shop.in_python": "cannot be checked: it is written in Python",
        "snapshot.shop.history": "passed",
        "test.shop.adds_up": "passed",
        "test.shop.bad_sum": "failed",
    }
    assert [name for name, verdict in expected.items() if f"  {name}: {verdict}" not in out] == [], out
    assert "model.shop.inlined" not in out
    declaration = "declare _dbt_max_partition timestamp default (select max(seen) from `p`.`d`.`by_time`"
    assert any(query.startswith(declaration) for query in server.queries)
