"""Reviews of a Dataform project on BigQuery. The real CLI compiles and runs it, against the emulator."""

import json

import pytest

from dagship.engines import changes
from dagship.engines.dataform import aspects
from dagship.project import Project
from tests.rig import tools
from tests.rig.bigquery import DryRuns, Table

SETTINGS = "dataformCoreVersion: 3.0.62\ndefaultProject: p\ndefaultLocation: EU\ndefaultDataset: d"
EVENTS = (
    'config { type: "incremental", uniqueKey: ["id"] }\n'
    'select id, kind from ${ref("base")} ${when(incremental(), `where id > (select max(id) from ${self()})`)}'
)
SHOP = {
    "workflow_settings.yaml": SETTINGS,
    "config/base/airflow.yml": "project_name: shop",
    "config/base/execution_env.yml": "image: {repository: '{{ var.value.image }}'}",
    "config/dev/dataform.yml": "vars: {kind: sale}",
    "definitions/base.sqlx": 'config { type: "table" }\nselect 1 as id, "${dataform.projectConfig.vars.kind}" as kind',
    "definitions/events.sqlx": EVENTS,
    "definitions/report.sqlx": 'config { type: "view" }\nselect id from ${ref("events")}',
    "definitions/apart.sqlx": 'config { type: "view" }\nselect 1 as one',
}
EVERYTHING = {"apart", "base", "events", "report"}


@pytest.fixture
def shop(project, tmp_path):
    tools.program("npm"), tools.program("node")
    return project.write(SHOP | {"config/dev/airflow.yml": f"dags_path: {tmp_path}/bucket/dags"})


@pytest.fixture
def live(shop, bigquery_rules):
    shop.run("run", "--env", "dev"), shop.run("deploy", "--env", "dev")
    return shop


def engine_of(project):
    return Project.open(project.root, "dev").engine


def names(changed):
    return {key.rpartition(".")[2] for key in changed.reasons}


def built_since(snapshot, project):
    engine = engine_of(project)
    return names(changes.since(snapshot, engine.aspects, engine.graph.parents))


def review(project, code=0):
    return project.run("test", "--env", "dev", "--review", "1", code=code)


def test_every_key_of_the_graph_counts_but_the_harmless_ones(shop):
    engine = engine_of(shop)
    snapshot = engine.snapshot()

    def built(of_events=(), of_graph=(), of_project=()):
        graph = json.loads(snapshot["dataform.json"])
        next(table for table in graph["tables"] if table["target"]["name"] == "events").update(of_events)
        graph["projectConfig"].update(of_project)
        now = aspects.of(graph | dict(of_graph), engine.project, engine.settings)
        return names(changes.since(snapshot, now, engine.graph.parents))

    assert built() == built({"fileName": "definitions/moved.sqlx", "tags": ["new"]}) == set()
    for edit in (
        {"protected": True},
        {"onSchemaChange": "FAIL"},
        {"incrementalStrategy": "INSERT_OVERWRITE"},
        {"materialized": True},
        {"where": "id > 0"},
        {"incrementalPostOps": ["select 1"]},
        {"aKeyOfALaterVersion": 1},
        {"bigquery": {"clusterBy": ["id"]}},
        {"actionDescriptor": {"reservation": "other"}},
        {"actionDescriptor": {"columns": [{"path": ["id"], "bigqueryPolicyTags": ["secret"]}]}},
    ):
        assert built(edit) == {"events", "report"}, edit
    for edit in (
        {"actionDescriptor": {"description": "Sales"}},
        {"actionDescriptor": {"columns": [{"path": ["id"], "description": "The key"}]}},
        {"actionDescriptor": {"bigqueryLabels": {"a": "b"}}, "bigquery": {"labels": {"a": "b"}}},
    ):
        assert built(edit) == {"events"}, edit
    assert built(of_project={"defaultReservation": "other"}) == EVERYTHING
    assert built(of_graph={"dataformCoreVersion": "3.0.63"}) == built(of_graph={"laterSection": [1]}) == EVERYTHING


def test_a_setting_that_counts_also_makes_a_new_release(shop):
    snapshot, fingerprint = engine_of(shop).snapshot(), engine_of(shop).fingerprint()
    for edit, expected in (
        ("vars: {kind: sale}\nrun_timeout: 1m", EVERYTHING),
        ("vars: {kind: sale}\ntags: [daily]", EVERYTHING),
        ("vars: {kind: refund}", {"base", "events", "report"}),
    ):
        shop.write({"config/dev/dataform.yml": edit})
        assert built_since(snapshot, shop) == expected and engine_of(shop).fingerprint() != fingerprint


def test_a_snapshot_of_the_first_version_builds_everything(shop):
    stored = {"": {}} | {f"p.d.{name}": {"SQL": "0" * 12, "config": "0" * 12} for name in EVERYTHING}
    engine = engine_of(shop)
    changed = changes.since({"aspects.json": json.dumps(stored).encode()}, engine.aspects, engine.graph.parents)
    assert changed.is_everything and "another version of dagship" in changed.reasons["p.d.apart"]


def test_an_edit_in_a_branch_that_only_airflow_can_choose_counts(shop):
    branch = 'config { type: "view" }\nselect ${dataform.projectConfig.vars.mode === "full" ? %d : 0} as one'
    shop.write(
        {
            "config/dev/dataform.yml": "vars: {kind: sale, mode: '{{ var.value.mode }}'}",
            "definitions/apart.sqlx": branch % 1,
        }
    )
    snapshot = engine_of(shop).snapshot()
    assert built_since(snapshot, shop.write({"definitions/apart.sqlx": branch % 2})) == {"apart"}


def test_each_statement_of_each_branch_is_judged_before_any_request(shop, monkeypatch):
    wipe = "delete from `p.d.base` where true"
    incremental = 'config { type: "incremental" }\n%s\nselect 1 as id'
    actions = {
        "later_statement": f'config {{ type: "operations" }}\nselect 1\n---\nselect 2; {wipe}',
        "declared": 'config { type: "operations" }\ndelete from ${ref("source")} where true',
        "full_pre": incremental % f"pre_operations {{ ${{when(!incremental(), '{wipe}')}} }}",
        "added_pre": incremental % f"pre_operations {{ ${{when(incremental(), '{wipe}')}} }}",
        "full_post": incremental % f"post_operations {{ ${{when(!incremental(), '{wipe}')}} }}",
        "added_post": incremental % f"post_operations {{ ${{when(incremental(), '{wipe}')}} }}",
        "after_query": f'config {{ type: "table" }}\nselect 1 as id; {wipe}',
        "unit": f'config {{ type: "test", dataset: "apart" }}\nselect 1 as one; {wipe}',
    }
    shop.write({f"definitions/{name}.sqlx": text for name, text in actions.items()})
    shop.write(
        {
            "definitions/source.sqlx": 'config { type: "declaration", schema: "raw" }',
            "definitions/late.js": 'operate("late").jitCode((ctx) => Promise.resolve("select 1"))',
        }
    )
    with DryRuns({}) as server:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", server.url)
        refused = review(shop, code=4).err
    assert [name for name in actions if f"{name} writes to" not in refused] == []
    assert "late makes its SQL only while it runs" in refused and server.requests == []


def test_a_dry_run_checks_both_branches_and_names_what_it_leaves_out(shop, monkeypatch):
    tables = {"d.base": Table({"id": "int64", "kind": "string"}), "raw.big": Table({"id": "int64"}, size=2**41)}
    tables["d.events"] = tables["d.base"]
    shop.write(
        {
            "config/dev/dataform.yml": "max_bytes: 1 TiB\nskip_dry_run: [apart]\n"
            "vars: {kind: sale, source: '{{ var.value.source }}'}",
            "definitions/apart.sqlx": 'config { type: "view" }\nselect nope',
            "definitions/costly.sqlx": 'config { type: "incremental" }\n'
            "pre_operations { declare x int64 default 1; -- a note\n}\n"
            "select id from ${when(incremental(), '`p.d.base`', '`p.raw.big`')}\n"
            "post_operations { select nope }",
            "definitions/first.sqlx": EVENTS,
            "definitions/jobs.sqlx": 'config { type: "operations" }\nselect 1\n---\ndeclare y int64; select y',
            "definitions/chosen.sqlx": 'config { type: "view" }\n'
            "select id from `p.raw.${dataform.projectConfig.vars.source}`",
        }
    )
    with DryRuns(tables) as server:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", server.url)
        said = shop.run("dry-run", "--env", "dev").out
        for line in (
            "p.d.apart: cannot be checked: skip_dry_run names it",
            "p.d.costly: passed",
            "p.d.costly from nothing: passed",
            "p.d.costly, post_operations: cannot be checked",
            "p.d.first: cannot be checked: its incremental query reads its own table, which is new",
            "p.d.jobs, statement 2: passed",
            "p.d.chosen: cannot be checked: it has a var that only Airflow can fill in",
        ):
            assert line in said
        assert not any("nope" in query for query in server.queries)
        broken = 'config { type: "incremental" }\nselect ${when(incremental(), "1", "nope")} as id'
        failed = shop.write({"definitions/first.sqlx": broken}).run("dry-run", "--env", "dev", code=1).err
        assert "p.d.first from nothing failed: Unrecognized name: nope" in failed
        shop.write({"config/dev/dataform.yml": "skip_dry_run: [aprat]"})
        assert 'dataform.yml:1: no action is called "aprat"' in shop.run("dry-run", "--env", "dev", code=2).err


@pytest.mark.full
def test_a_dry_run_neither_fails_nor_passes_columns_that_the_live_tables_lack(shop, bigquery):
    shop.run("run", "--env", "dev")
    assert "dry-run: 5 passed on BigQuery" in shop.run("dry-run", "--env", "dev").out
    shop.write(
        {
            "definitions/events.sqlx": EVENTS.replace("id, kind", "id"),
            "definitions/base.sqlx": SHOP["definitions/base.sqlx"] + ", 2 as added",
            "definitions/reader.sqlx": 'config { type: "view" }\nselect added from ${ref("base")}',
        }
    )
    said = shop.run("dry-run", "--env", "dev").out
    assert "p.d.reader: cannot be checked: upstream has changed" in said
    assert "p.d.events on its live table: cannot be checked" in said


@pytest.mark.full
def test_a_change_that_needs_a_full_refresh_is_red_and_says_so(live, bigquery, bigquery_rules):
    failed = review(live.write({"definitions/events.sqlx": EVENTS.replace("id, kind", "id")}), code=1).err
    assert "p.d.events failed: it works only after a full refresh of events, so production's next run" in failed
    assert set(bigquery_rules.clones.values()) == {"d.base", "d.events"}
    # The incremental run ignores a new column, so it is the reader that fails.
    live.write(
        {
            "definitions/events.sqlx": EVENTS.replace("id, kind", "id, kind, 2 as added"),
            "definitions/report.sqlx": 'config { type: "view" }\nselect added from ${ref("events")}',
        }
    )
    assert "p.d.report failed: it works only after a full refresh of events" in review(live, code=1).err
    assert bigquery.sql("select * from d.events") == [["1", "sale"]]


@pytest.mark.full
def test_each_branch_of_an_incremental_table_is_run(live):
    live.write(
        {
            "definitions/events.sqlx": EVENTS + '\npost_operations { select ${when(incremental(), "1", "nope")} }',
            "definitions/fresh.sqlx": EVENTS.replace("max(id)", "max(nope)"),
        }
    )
    failed = review(live, code=1).err
    assert "warning: p.d.events: production's next run would pass, but it cannot be built from nothing" in failed
    assert "p.d.fresh failed: its first run passes, but the incremental one fails" in failed


@pytest.mark.full
def test_the_next_run_keeps_the_live_rows_and_does_not_repeat_the_latest_day(shop, bigquery, bigquery_rules):
    days = (
        'config { type: "incremental", protected: true, assertions: { uniqueKey: ["day"] } }\n'
        'select "${dataform.projectConfig.vars.dataIntervalStart}" as day'
    )
    shop.write({"definitions/days.sqlx": days})
    shop.run("run", "--env", "dev"), shop.run("deploy", "--env", "dev")
    assert "test: 2 passed" in review(shop.write({"definitions/days.sqlx": days + " from unnest([1])"})).out
    (clone,) = bigquery_rules.clones
    assert (bigquery.sql(f"select count(*) from {clone}"), bigquery.sql("select count(*) from d.days")) == (
        [["2"]],
        [["1"]],
    )
    bigquery_rules.forbidden.add("d.days")
    ran = review(shop)
    assert "2 passed, 1 not checked" in ran.out and "its live table could not be cloned. Access Denied" in ran.err


@pytest.mark.full
def test_an_operation_writes_to_a_clone_of_its_unchanged_parent(live, bigquery, bigquery_rules):
    wipe = 'config { type: "operations", dependencies: ["apart"] }\ndelete from ${ref("base")} where true'
    assert "test: 1 passed" in review(live.write({"definitions/wipe.sqlx": wipe})).out
    (clone,) = bigquery_rules.clones
    assert (bigquery.sql(f"select id from {clone}"), bigquery.sql("select id from d.base")) == ([], [["1"]])


@pytest.mark.full
def test_a_table_that_bigquery_would_not_replace_is_red(live):
    partitioned = 'config { type: "table", bigquery: { partitionBy: "day" } }\nselect current_date() as day'
    live.write({"definitions/base.sqlx": partitioned, "definitions/events.sqlx": None, "definitions/report.sqlx": None})
    assert "p.d.base failed: " in (failed := review(live, code=1).err) and "different partitioning spec" in failed


@pytest.mark.full
def test_a_release_that_has_not_run_yet_gives_the_right_answer(shop, bigquery, bigquery_rules):
    reader = 'config { type: "view" }\nselect %s from ${ref("%s")}'
    shop.run("deploy", "--env", "dev")
    assert "test: 3 passed" in review(shop.write({"definitions/report.sqlx": reader % ("kind", "events")})).out
    shop.run("run", "--env", "dev")
    shop.write({"definitions/apart.sqlx": 'config { type: "table" }\nselect 2 as two'}).run("deploy", "--env", "dev")
    assert "test: 2 passed" in review(shop.write({"definitions/reader.sqlx": reader % ("two", "apart")})).out
    assert "p.d.reader: cannot be checked: upstream has changed" in shop.run("dry-run", "--env", "dev").out
    assert "p.d.reader failed" in review(shop.write({"definitions/reader.sqlx": reader % ("one", "apart")}), code=1).err
