"""Which statements a review may send. MINE stands for the review's schema."""

from contextlib import nullcontext

import pytest

from dagship import secrets
from dagship.engines.guard import bigquery_api
from dagship.engines.guard.judge import Guard, Judge, Refusal
from dagship.engines.guard.stand_ins import StandIns
from dagship.engines.review import Review

REVIEW = Review("shop", "dev", "1")
GUARD = Guard((REVIEW,), databases=frozenset({"db", "my-project-1"}))


def sent(sql, warehouse="postgres", guard=GUARD):
    return Judge(warehouse).check(sql.replace("MINE", REVIEW.name), guard, "one").sql.replace(REVIEW.name, "MINE")


def cases(**by_warehouse):
    lines = [(name, line.strip()) for name, text in by_warehouse.items() for line in text.strip().splitlines()]
    return pytest.mark.parametrize(("warehouse", "sql"), lines)


WRITES = {
    "postgres": """
        insert into PLACE.t (a) select a from live.u on conflict (a) do update set a = 1
        delete from only PLACE.t using live.u where true
        update "db"."PLACE"."t" as x set a = 1
        merge into PLACE.t using live.u on true when matched then update set a = 1 when not matched then insert values (1)
        truncate table MINE.a, only PLACE.t cascade
        drop table if exists MINE.a, PLACE.t cascade
        drop function MINE.f(int), PLACE.g(int)
        drop schema if exists PLACE cascade
        create schema if not exists "PLACE"
        create unlogged table PLACE.t as select * from live.u
        create table PLACE.t (like live.u including all)
        create table MINE.a () inherits (MINE.b, PLACE.t)
        create table MINE.a partition of PLACE.t default
        create unique index if not exists "i" on only PLACE.t using btree (id)
        create policy p on PLACE.t for update using (true)
        create materialized view if not exists PLACE.t as select 1
        refresh materialized view concurrently PLACE.t
        alter table MINE.a set schema PLACE
        alter table MINE.a inherit PLACE.t
        alter table MINE.a attach partition PLACE.t default
        alter schema MINE rename to PLACE
        alter default privileges in schema PLACE grant select on tables to someone
        grant select, update (a) on table MINE.a, PLACE.t to someone
        grant usage on schema PLACE to someone
        revoke all on all tables in schema PLACE from someone
        comment on column PLACE.t.a is $x$it's; delete from live.u$x$
        select * into PLACE.t from live.u
        select 1. into PLACE.t
        select 1; with gone as (delete from PLACE.t returning id) select * from gone
        with a as materialized (update PLACE.t x set a = 1 returning a) select 1
        with a as (select 1) update PLACE.t set a = 1
        with a as (select 1) delete from PLACE.t
        create table MINE.a as (with b as (insert into PLACE.t values (1) returning a) select * from b)
        explain (analyze) delete from PLACE.t
        select '\\'; delete from PLACE.t --'
        select E'\\''; delete from PLACE.t --'
        /* /* */ ' */ delete from PLACE.t --'
        begin; analyze PLACE.t; commit
        copy PLACE.t (a) from '/data/t.csv'
        """,
    "duckdb": """
        insert or replace into PLACE.t by name from live.u
        create or replace macro PLACE.f(a) as a + 1
        alter view db.PLACE.t rename to u
        copy (select 1) to 'out/PLACE/t.parquet'
        use live; drop view PLACE.t
        """,
    "bigquery": """
        insert `my-project-1.PLACE.t` values (1)
        delete my-project-1.PLACE.t where true
        merge `my-project-1`.`PLACE`.`t` using live.u on false when not matched by source then delete
        create or replace table PLACE.t clone live.u
        create or replace table function PLACE.f(a int64) as select a
        if (select case when true then true end) then truncate table PLACE.t; end if
        begin select 1; exception when error then drop table PLACE.t; end
        for x in (select 1) do update PLACE.t set a = 1 where true; end for
        select '''it's'''; drop table PLACE.t
        grant `roles/bigquery.dataViewer` on table `db`.`PLACE`.`t` to "user:a@example.com"
        create or replace row access policy p on PLACE.t filter using (true)
        drop all row access policies on PLACE.t
        call bq.refresh_materialized_view('db.PLACE.t')
        create table MINE.a with connection default options (storage_uri = 'gs://b/PLACE/a') as select 1
        load data overwrite PLACE.t from files (uris = ['gs://b/o'])
        """,
    "snowflake": """
        create or replace transient table db.PLACE.t clone db.live.u copy grants
        insert overwrite into db.PLACE.t select 1
        insert all into MINE.a into PLACE.t select 1
        alter table db.MINE.a swap with db.PLACE.t
        alter table db.MINE.a rename to db.PLACE.t
        alter dynamic table db.PLACE.t refresh
        copy into db.PLACE.t from @stage purge = false
        select 1 ->> drop table PLACE.t
        grant select on future tables in schema db.PLACE to role reader
        use schema PLACE
        """,
}


@cases(**WRITES)
def test_a_write_passes_inside_the_review_and_nowhere_else(warehouse, sql):
    assert sent(sql.replace("PLACE", "MINE"), warehouse) == sql.replace("PLACE", "MINE")
    with pytest.raises(Refusal, match=r'writes to ".*prod.*", outside the review'):
        sent(sql.replace("PLACE", "prod"), warehouse)
    with pytest.raises(Refusal, match="may only read"):
        sent(sql.replace("PLACE", "MINE"), warehouse, Guard())


@cases(
    postgres="""
        select 'delete from live.t' as "into", a as into, t.update, $$; drop table live.t$$ from live.t for update
        select 1 -- ; delete from live.t
        select (a) update, b as delete from live.t
        selec 1
        select nextval('MINE.ids')
        create view MINE.a as (selec id form live.t where ((( )
        create view MINE.a as (select 1; where true );
        create view MINE.a as (select 'never closed )
        set search_path = live; set local work_mem = '1GB'; show search_path
        create temporary table t as select 1; insert into t values (1); create index on t (a); drop table t
        drop table if exists "a__dbt_tmp123" cascade
        create view MINE.a as select 1; drop view MINE.a; create table MINE.a (id int); delete from MINE.a
        create function MINE.f(a int) returns int as $$ select a $$ language sql; select MINE.f(1)
        create table MINE.a (id int references MINE.b (id) on delete set null on update cascade)
        """,
    duckdb="""
        unpivot live.t on a, b into name month value sales
        from live.t; describe live.t; install json; load json; checkpoint; pragma threads = 2
        attach 'other.duckdb' as other (read_only)
        """,
    bigquery="""
        declare d date default (select max(d) from live.t); set d = null; assert true
        create temp function f(a int64) as (a); create temp table t as select 1; delete t where true
        select "\\"; drop table live.t" # ; drop table live.t
        begin transaction; commit transaction
        create table MINE.a options () as select 1 from live.t where storage_uri = 'gs://b/live'
        """,
    snowflake="""
        alter session set query_tag = 'a'; use warehouse large; show terse schemas in database db
        select system$typeof(v:into) // ; drop table live.t
        """,
)
def test_what_cannot_write_outside_is_sent_as_it_is(warehouse, sql):
    assert sent(sql, warehouse) == sql


@cases(
    postgres="""
        call refresh_all()
        do $$ begin perform 1; end $$
        prepare p as delete from live.t
        insert into audit values (1)
        create table other.MINE.t (a int)
        create temp table t (a int); drop table t; delete from t
        create temp table t (a int); create table t (a int)
        create view MINE.a__dbt_tmp as select * from live.t; alter table MINE.a__dbt_tmp rename to a; delete from MINE.a
        create temp view v as select * from live.t; update v set a = 1
        create function MINE.f() returns void as E'delete from live.t' language sql; select MINE.f()
        create function MINE.f() returns void as E'select 1;\\ndelete from live.t' language sql; select MINE.f()
        create function MINE.f() returns void as 'delete from live.t' language sql; select MINE.f()
        create trigger g after insert on MINE.a execute function live.f()
        select setval('live.ids', 1)
        select pg_catalog.pg_terminate_backend(1)
        copy live.t to '/data/t.csv'
        copy MINE.a from program 'true'
        grant admin to someone
        grant connect on database db to someone
        create extension hstore
        set standard_conforming_strings = off
        vacuum
        """,
    duckdb="""
        attach 'new.duckdb'
        export database 'folder'
        copy MINE.a to 'MINE/../live.csv'
        create persistent secret s (type s3)
        select * from postgres_execute('db', 'delete from t')
        """,
    bigquery="""
        execute immediate 'drop table live.t'
        export data options (uri = 'gs://b/*') as select 1
        begin call live.p(); end
        """,
    snowflake="""
        copy into @stage from db.live.t
        copy into db.MINE.a from @db.live.stage file_format = (type = csv) purge = true
        delete from identifier('live.t')
        with p as procedure () returns int language sql as $$ 1 $$ call p()
        use database other
        select system$cancel_all_queries(1)
        """,
)
def test_what_cannot_be_proved_to_stay_inside_is_refused(warehouse, sql):
    with pytest.raises(Refusal):
        sent(sql, warehouse)


def test_a_temporary_table_counts_only_on_its_own_connection():
    judge = Judge("postgres")
    judge.check("create temp table t (a int)", GUARD, "one")
    judge.check("delete from t", GUARD, "one")
    with pytest.raises(Refusal, match="names no schema"):
        judge.check("delete from t", GUARD, "two")


def test_a_function_that_calls_a_writing_function_may_write():
    judge = Judge("postgres")
    bodies = {"wipe": "delete from t", "outer_one": "select live.wipe()", "double": "select 2 * a"}
    judge.functions.learn_catalog([name, "sql", "v", body] for name, body in bodies.items())
    judge.check(f"insert into {REVIEW.name}.wipe (a) select double(1)", GUARD, "one")
    with pytest.raises(Refusal, match="calls wipe"):
        judge.check("select outer_one()", GUARD, "one")


@pytest.mark.parametrize(
    ("sql", "is_refused"),
    [
        ("create table db.MINE.a as select * from db.raw.news", True),
        ('merge into db.MINE.a using "RAW"."NEWS" on true when matched then delete', True),
        ("create view db.MINE.v as select * from db.raw.news; insert into db.MINE.a select * from db.MINE.v", True),
        (
            "create view MINE.v as select * from raw.news; alter view MINE.v rename to w; insert into MINE.a from MINE.w",
            True,
        ),
        ("select * from db.raw.news; create view db.MINE.v as select * from db.raw.news", False),
        ("create view db.MINE.v as select * from db.raw.news; create or replace table db.MINE.v as select 1", False),
        ("create table db.MINE.a as select news from db.other.news", False),
    ],
)
def test_a_stream_may_be_read_but_not_used_up(sql, is_refused):
    judge = Judge("snowflake")
    judge.learn_catalog(["name", "database_name", "schema_name"], [["NEWS", "DB", "RAW"]])
    with pytest.raises(Refusal, match=r"the stream RAW\.NEWS") if is_refused else nullcontext():
        judge.check(sql.replace("MINE", REVIEW.name), GUARD, "one")


def test_a_foreign_key_to_a_live_table_is_left_out():
    sql = "create table MINE.a (b int references live.b (id) on delete set null not null, foreign key (b) references c)"
    assert sent(sql) == "create table MINE.a (b int check (true) not null, check (true))"


def test_a_table_that_is_not_built_gets_an_empty_copy_where_a_hook_of_the_run_needs_one():
    live, mine = '"db"."live"."log"', f'"db"."{REVIEW.name}"."log"'
    copy = [
        f'create schema if not exists "{REVIEW.name}"',
        f"create table if not exists {mine} as select * from {live} where false limit 0",
    ]

    def judged(sql):
        verdict = Judge("postgres").check(sql, GUARD, "one", StandIns("postgres", [[live, mine]]))
        return [*verdict.first, verdict.sql]

    assert judged(f"insert into {live} select * from {live}") == [*copy, f"insert into {mine} select * from {live}"]
    assert judged(f"select * from {mine}") == [*copy, f"select * from {mine}"]
    assert judged(f"select * from {live}") == [f"select * from {live}"]
    with pytest.raises(Refusal):
        judged("delete from db.live.log")


def test_an_allowed_statement_does_not_carry_the_rest_of_its_batch():
    guard = Guard((REVIEW,), allowed=("CALL  audit.note(*);",))
    assert sent("/* dbt */ call audit.note('a')", guard=guard)
    with pytest.raises(Refusal, match="live"):
        sent("call audit.note('a'); delete from live.t where (true)", guard=guard)


def test_a_refused_statement_is_shown_masked():
    secrets.remember("very  s3cret")
    with pytest.raises(Refusal) as caught:
        sent("alter role a password 'very  s3cret'")
    assert "s3cret" not in caught.value.problem("a", None, "").message


@pytest.mark.parametrize("kind", ["load", "copy", "query"])
def test_a_bigquery_job_may_fill_only_the_reviews_tables(kind):
    def job(dataset):
        return {
            "configuration": {kind: {"destinationTable": {"projectId": "db", "datasetId": dataset, "tableId": "t"}}}
        }

    bigquery_api.check("POST", "/projects/db/jobs", job(REVIEW.name), GUARD)
    with pytest.raises(Refusal, match='writes to "live"'):
        bigquery_api.check("POST", "/projects/db/jobs", job("live"), GUARD)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("DELETE", "/projects/db/datasets/live/tables/t", {}),
        ("PATCH", "/projects/db/datasets/live", {"access": []}),
        ("POST", "/projects/db/datasets", {"datasetReference": {"datasetId": "live"}}),
        ("POST", "/projects/db/jobs", {"configuration": {"extract": {}}}),
    ],
)
def test_other_requests_that_change_bigquery_are_refused(method, path, body):
    with pytest.raises(Refusal):
        bigquery_api.check(method, path, body, GUARD)
