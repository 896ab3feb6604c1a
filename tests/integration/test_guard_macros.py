"""Every macro of dbt and of the four adapters that holds or sends SQL is run, and the guard classifies all that SQL.

The macros, and the ways in which their statements open, are listed from the installed adapter. So a macro or a branch
that a new version adds fails here until it is reached.
"""

import json
import re

import pytest
import yaml

from dagship.engines.guard import tokens
from dagship.engines.guard.judge import Guard, Judge, Refusal
from dagship.engines.review import Review
from tests.rig import tools
from tests.rig.every_kind import EVERY_KIND_DBT, FUNCTIONS, incremental, model
from tests.rig.recorders import SNOWFLAKE_CONNECTOR, BigQueryRecorder

pytestmark = pytest.mark.full
REVIEW = Review("shop", "dev", "1")
GUARD = Guard((REVIEW,))
# A statement that starts in any other way must be refused when it names a live schema.
READS = {"select", "with", "(", "show", "describe", "explain", "declare", "set"}
TEMPORARY_TABLE = re.compile(r"create temporary table [^. ]+ ")
# These look like the opening of a statement, and are the words of an error message.
MESSAGES = {("drop_foreign_key_dependents", "use"), ("validate_merge_config", "merge configuration errors")}

MICROBATCH = "event_time='changed', begin='2024-01-01', batch_size='day'"
EARLY_HOOK = "pre_hook={'sql': 'select 1', 'transaction': false}"
PROBE = "{% if execute %}{{ call_the_rest() }}{% endif %}"
PROJECT = EVERY_KIND_DBT | {
    "macros/probe.sql": "{% macro call_the_rest() %}{% endmacro %}",
    "models/probe_table.sql": PROBE + model("materialized='table'"),
    "models/plain.sql": model(f"materialized='table', {EARLY_HOOK}"),
    "seeds/empty.csv": "id\n",
    "snapshots/new.sql": EVERY_KIND_DBT["snapshots/history.sql"].replace("history", "new"),
}
BUILD = ["build", "--exclude", "probe_*", "--event-time-start", "2024-01-01", "--event-time-end", "2024-01-02"]
CLONE = ["clone", "--select", "plain", "--state", "state", "--full-refresh"]


def probe(project, profile, files, commands):
    """Run the commands with plain dbt, whose target is a review's schema, and check all that it made."""
    adapter = profile["type"]
    is_local = adapter in ("duckdb", "postgres")
    folder = tools.dbt() if is_local else tools.environment("dbt", "dbt-core==1.11.*", f"dbt-{adapter}")
    outputs = {"dev": profile | {"schema": REVIEW.name}, "live": profile | {"schema": "live"}}
    project.write(PROJECT | files | {"profiles.yml": json.dumps({"shop": {"target": "dev", "outputs": outputs}})})
    commands = json.dumps([*commands, CLONE, ["compile", "--select", "probe_*"]])
    ran = tools.run(folder / "python", tools.ROOT / "tests/rig/macro_probe.py.in", input=commands, cwd=project.root)
    print(ran.stdout)
    noted = tools.read_json(project / "probe.json")
    sent = "\n".join(classified(noted["statements"], adapter))
    unseen = {
        (macro, words) for macro, openings in noted["openings"].items() for words in openings if words not in sent
    }
    print(f"{adapter}: {len(noted['openings'])} macros, {len(sent.splitlines())} statements")
    assert (noted["missed"], unseen - MESSAGES) == ({}, set())
    assert len(noted["openings"]) > 50


def classified(batches, adapter):
    """Each statement passes as it is. Aimed at a live schema, a read passes too and a write is refused."""
    in_review, in_live = Judge(adapter), Judge(adapter)
    for connection, sql in batches:
        assert in_review.check(sql, GUARD, connection).sql == sql
        for statement in tokens.statements(sql, adapter):
            text = sql[statement.tokens[0].start : statement.tokens[-1].end]
            plain, at_live = " ".join(text.lower().split()), re.sub(REVIEW.name, "live", text, flags=re.IGNORECASE)
            if at_live == text or statement[0] in READS or TEMPORARY_TABLE.match(plain):
                in_live.check(at_live, GUARD, connection)
            else:
                with pytest.raises(Refusal, match="outside the review"):
                    in_live.check(at_live, GUARD, connection)
            yield plain


def test_postgres(project, postgres):
    files = FUNCTIONS | incremental("microbatch", config=f"unique_key='id', {MICROBATCH}")
    files["models/kept.sql"] = model("materialized='materialized_view', indexes=[{'columns': ['id']}]")
    profile = yaml.safe_load(postgres.config()["config/base/postgres.yml"])
    probe(project, profile | {"type": "postgres", "threads": 1}, files, [BUILD, BUILD])


def test_duckdb(project):
    clauses = {
        "when_matched": [
            {"action": "update", "mode": "by_position", "condition": "false"},
            {"action": "update", "mode": "star", "condition": "false"},
            {"action": "do_nothing"},
        ],
        "when_not_matched": [{"action": "insert", "mode": "by_position"}],
    }
    files = incremental("microbatch", config=MICROBATCH) | {
        "dbt_project.yml": PROJECT["dbt_project.yml"] + "on-run-start: '{{ register_upstream_external_models() }}'",
        "models/clauses.sql": model(
            f"materialized='incremental', incremental_strategy='merge', unique_key='id', merge_clauses={clauses}"
        ),
        "models/file.sql": model(f"materialized='external', location='{REVIEW.name}.csv'"),
        "models/from_file.sql": "select * from {{ ref('file') }}",
        "models/function.sql": model("materialized='table_function'"),
    }
    probe(project, {"type": "duckdb", "path": "shop.duckdb"}, files, [BUILD, [*BUILD, "--exclude", "file"]])


def test_snowflake(project, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SNOWFLAKE_CONNECTOR)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("STATEMENTS", str(tmp_path / "statements"))
    profile = {"type": "snowflake", "account": "none", "host": "127.0.0.1", "port": tools.free_port()}
    profile |= {"user": "someone", "password": "none", "database": "db", "platform_detection_timeout_seconds": 0}
    governed = "+copy_grants: true, +copy_tags: true, +row_access_policy: live.p on (id), +table_tag: live.t = 'a'"
    dynamic = "materialized='dynamic_table', snowflake_warehouse='w', target_lag='1 hour', cluster_by=['id']"
    clustered = "materialized='table', cluster_by=['id'], automatic_clustering=true"
    iceberg = "table_format='iceberg', external_volume='v'"
    files = FUNCTIONS | incremental("insert_overwrite") | incremental("microbatch", config=MICROBATCH)
    files |= {
        "dbt_project.yml": PROJECT["dbt_project.yml"].replace("+persist_docs", f"{governed}, +persist_docs"),
        "models/dynamic.sql": model(dynamic),
        "models/dynamic_iceberg.sql": model(f"{dynamic}, {iceberg}"),
        "models/interactive.sql": model("materialized='interactive_table', cluster_by=['id']"),
        "models/clustered.sql": model(f"{clustered}, query_tag='a'"),
        "models/iceberg.sql": model(f"{clustered}, {iceberg}"),
        "models/iceberg.yml": "models: [{name: iceberg, description: It is cold}]",
        "models/probe_table.sql": PROBE + model(f"{dynamic}, {iceberg}"),
    }
    probe(project, profile, files, [BUILD])


def test_bigquery(project):
    def by_day(**options):
        return f"partition_by={ {'field': 'changed', 'data_type': 'timestamp', 'granularity': 'day'} | options }"

    overwrite = "materialized='incremental', incremental_strategy='insert_overwrite'"
    fixed = """partitions=["'2024-01-01'"]"""
    files = FUNCTIONS | incremental("microbatch", config=f"{MICROBATCH}, {by_day()}")
    # The recorder says that tables with these names exist.
    files |= {
        "models/by_append.sql": model(f"{overwrite}, {by_day()}, {fixed}"),
        "models/by_delete_insert.sql": model(f"{overwrite}, {by_day(time_ingestion_partitioning=True)}"),
        "models/by_insert_overwrite.sql": model(f"{overwrite}, {by_day()}") + " where _dbt_max_partition is null",
        "models/by_copy.sql": model(f"{overwrite}, {by_day(copy_partitions=True)}"),
        "models/by_fixed_copy.sql": model(f"{overwrite}, {by_day(copy_partitions=True)}, {fixed}"),
        "models/kept.sql": model(f"materialized='materialized_view', {EARLY_HOOK}"),
        "models/iceberg.sql": model(
            f"materialized='table', cluster_by=['id'], catalog_name='managed_iceberg', storage_uri='gs://b/{REVIEW.name}'"
        ),
    }
    with BigQueryRecorder() as server:
        profile = {"type": "bigquery", "method": "oauth-secrets", "token": "none", "project": "p", "job_retries": 0}
        probe(project, profile | {"api_endpoint": server.url}, files, [BUILD])
