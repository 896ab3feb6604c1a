"""The real Snowflake and BigQuery adapters under the guard: all their own statements pass, and no other write does."""

import os
import re

import pytest

from tests.rig import tools
from tests.rig.every_kind import EVERY_KIND_DBT, FUNCTIONS, incremental, model
from tests.rig.recorders import SNOWFLAKE_CONNECTOR, BigQueryRecorder

pytestmark = pytest.mark.full
# Contracts and unit tests need answers that only a warehouse has.
PROJECT = (
    EVERY_KIND_DBT | FUNCTIONS | {"models/schema.yml": EVERY_KIND_DBT["models/schema.yml"].partition("unit_tests")[0]}
)
PROJECT["models/agreed.sql"] = "select 1 as id"


def refused(project, adapter, files, monkeypatch):
    folder = tools.environment("dbt", "dbt-core==1.11.*", f"dbt-{adapter}")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    project.write({name: text for name, text in (PROJECT | files).items() if text})
    project.write({"config/base/dbt.yml": f"target: dev\ntarget_type: {adapter}"})
    ran = project.run("test", "--review", "1", code=4)
    names = set(re.findall(r"^\S+: model\.shop\.(\w+) ", ran.err, re.MULTILINE))
    assert f"ERROR={len(names)} SKIP=0" in ran.out, ran.text
    return names


def test_snowflake(project, tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(SNOWFLAKE_CONNECTOR)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("STATEMENTS", str(tmp_path / "statements"))
    monkeypatch.setenv("LOGIN", "not-a-real-one")
    files = incremental("insert_overwrite") | {
        "config/base/snowflake.yml": f"""
            account: none
            host: 127.0.0.1
            port: {tools.free_port()}
            platform_detection_timeout_seconds: 0
            user: someone
            password: "{{{{ env_var('LOGIN') }}}}"
            database: db
            schema: analytics
            """,
        "models/dynamic.sql": model("materialized='dynamic_table', snowflake_warehouse='w', target_lag='1 hour'"),
        "models/sorted.sql": model("materialized='table', cluster_by=['id'], automatic_clustering=true"),
        "models/hidden.sql": model("secure=true, copy_grants=true"),
        "models/wipe.sql": model("post_hook='select 1; delete from db.analytics.orders'"),
        "models/by_stream.sql": "{{ config(materialized='incremental') }} select id from db.raw.news",
    }
    assert refused(project, "snowflake", files, monkeypatch) == {"wipe", "by_stream"}
    statements = (tmp_path / "statements").read_text().lower()
    assert "merge into" in statements and "dynamic table" in statements and "analytics.orders" not in statements


def test_bigquery(project, monkeypatch):
    by_day = "partition_by={'field': 'changed', 'data_type': 'timestamp'%s}"
    live = "api.Relation.create('p', 'analytics', 'orders', 'table')"
    with BigQueryRecorder() as server:
        files = incremental("insert_overwrite", config=by_day % "") | {
            "config/base/bigquery.yml": f"""
                method: oauth-secrets
                token: "{{{{ env_var('TOKEN', 'dummy') }}}}"
                project: p
                dataset: analytics
                job_retries: 0
                api_endpoint: {server.url}
                """,
            "models/by_append.sql": None,
            "models/by_delete_insert.sql": None,
            "models/by_copy.sql": model(
                "materialized='incremental', incremental_strategy='insert_overwrite', "
                + by_day % ", 'copy_partitions': true"
            ),
            "models/kept.sql": model("materialized='materialized_view'"),
            "models/copied.sql": "{{ config(materialized='copy') }} {{ ref('a') }}",
            "models/authorized.sql": model("grant_access_to=[{'project': 'p', 'dataset': 'orders'}]"),
            "models/wipe.sql": model("post_hook='delete from analytics.orders where true'"),
            "models/drops.sql": f"{{% do adapter.drop_relation({live}) %}} select 1 as id",
            "models/copies.sql": f"{{% if execute %}}{{% do adapter.copy_table(this, {live}, 'table') %}}{{% endif %}} select 1 as id",
            "models/loads.sql": "{% do adapter.upload_file('seeds/plans.csv', 'p', 'analytics', 'orders', kwargs={}) %} select 1 as id",
        }
        assert refused(project, "bigquery", files, monkeypatch) == {"wipe", "drops", "copies", "loads"}
    sent = [f"{request.path} {request.body}" for request in server.writes]
    assert any("merge into" in text for text in sent) and not any("orders" in text for text in sent)
