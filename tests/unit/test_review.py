from pathlib import Path

import pytest

from dagship.engines.review import FreeSql, Location, Review, require_inside
from dagship.errors import Refused, Where

REVIEW = Review("shop", "dev", "1")
HERE = Where(Path("models/a.sql"))


def judged(sql, warehouse="postgres"):
    return require_inside(REVIEW, warehouse, [], [FreeSql("a hook", sql.replace("MINE", REVIEW.name), HERE)], "")


def test_a_review_owns_its_schemas_and_no_other_reviews():
    others = [Review("shop", "dev", name) for name in ("12", "1_a", "1-")] + [
        Review("shop_1", "dev", "1"),
        Review("shop", "prod", "1"),
        REVIEW.for_dry_run,
    ]
    assert (
        REVIEW.owns(REVIEW.name) and REVIEW.owns(f"{REVIEW.name}_staging".upper()) and REVIEW.owns(f"raw_{REVIEW.name}")
    )
    assert not any(REVIEW.owns(other.name) or other.owns(f"{REVIEW.name}_a") for other in others)


def test_a_name_fits_every_warehouse_whatever_it_is_made_from():
    name = Review("Ünïcode project with a long name", "dev", "feature/ünï; drop schema").name
    assert len(name) <= 39 and name.isascii() and name.isidentifier()


def test_a_schema_that_postgres_would_cut_is_refused():
    with pytest.raises(Refused, match="63 bytes"):
        require_inside(REVIEW, "postgres", [Location("a", f"{REVIEW.name}_{'x' * 50}", HERE)], [], "")


@pytest.mark.parametrize(
    "sql",
    [
        "insert into prod.audit values (1)",
        "delete from prod.audit where id in (select id from MINE.a)",
        'update "db"."prod"."audit" set x = 1',
        "merge into prod.t using MINE.a on true when matched then delete",
        "truncate MINE.a, prod.t",
        "drop table if exists prod.t",
        "drop schema prod cascade",
        "create table prod.t as select * from MINE.a",
        "create index on prod.t (id)",
        "alter table prod.t add column x int",
        "grant select on prod.t to someone",
        "select * into prod.t from MINE.a",
        "select 1; with gone as (delete from prod.t returning id) select * from gone",
        "do $$ begin insert into prod.t values (1); end $$",
    ],
)
def test_sql_that_visibly_writes_elsewhere_is_refused(sql):
    with pytest.raises(Refused, match='writes to "prod"'):
        judged(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "insert into MINE.log select * from prod.t",
        "create index on MINE.a (id)",
        "drop table MINE.a",
        "select 1",
        "-- delete from prod.t\nselect 1",
    ],
)
def test_sql_that_stays_inside_passes(sql):
    assert judged(sql) == []


@pytest.mark.parametrize(
    "sql",
    ["call refresh_all()", "insert into audit values (1)", "dagship_unknown", "select do_things()", "not sql at (all"],
)
def test_sql_that_cannot_be_judged_is_listed(sql):
    assert len(judged(sql)) == 1


def test_bigquery_names_are_understood():
    with pytest.raises(Refused, match='writes to "prod"'):
        judged("insert into `my-project.prod.audit` values (1)", "bigquery")
