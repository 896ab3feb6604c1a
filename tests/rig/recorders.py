"""Stand-ins for Snowflake and BigQuery that run nothing. They note what dbt sends, and answer just enough for it to go on.

Tables whose names start with `by_`, and the snapshot, seem to exist with one column too few, so dbt takes its incremental paths.
"""

import re

from tests.rig.server import Reply, Server

EXISTING = [
    "by_append",
    "by_merge",
    "by_delete_insert",
    "by_insert_overwrite",
    "by_copy",
    "by_microbatch",
    "by_fixed_copy",
    "by_stream",
    "history",
    "plans",
]
SNAPSHOT_COLUMNS = ["dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to"]

# This is sitecustomize.py for dbt's Python. It writes statements to the file that the variable STATEMENTS names.
SNOWFLAKE_CONNECTOR = f"""
import datetime, os, re
from unittest import mock
import snowflake.connector

class Cursor:
    sqlstate = sfqid = stats = None
    rowcount = 1

    def execute(self, sql, bindings=None):
        with open(os.environ["STATEMENTS"], "a") as file:
            file.write(sql + "\\n")
        text, names, self.rows = " ".join(sql.lower().split()), "id", []
        if place := re.search(r"show objects in (\\S+)\\.(\\S+)", text):
            names = "database_name schema_name name kind is_dynamic is_iceberg"
            schema = place[2].strip('";').upper()
            self.rows = [("DB", schema, name.upper(), "TABLE", "N", "N") for name in {EXISTING!r}]
        elif "show user functions" in text:
            names = "catalog_name schema_name name is_builtin"
        elif "describe table" in text:
            columns = ["id", *({SNAPSHOT_COLUMNS!r} if "history" in text else ["changed"] if "tmp" in text else ["old"])]
            names, self.rows = "name type", [(name.upper(), "NUMBER(38,0)") for name in columns]
        elif "show terse streams" in text:
            names = "created_on name kind database_name schema_name tableOn"
            self.rows = [(datetime.datetime(2024, 1, 1), "NEWS", "DELTA", "DB", "RAW", "DB.RAW.EVENTS")]
        elif "show parameters" in text:
            names, self.rows = "value", [("",)]
        elif "actual_or_expected" in text:
            names = "id actual_or_expected"
        elif "should_warn" in text:
            names, self.rows = "failures should_warn should_error", [(0, False, False)]
        self.description = [(name, 0, None, None, 38, 0, True) for name in names.split()]

    def fetchall(self):
        return self.rows

    def fetchmany(self, size):
        return self.rows[:size]

snowflake.connector.connect = lambda **_: mock.Mock(cursor=Cursor)
"""


class BigQueryRecorder(Server):
    def __init__(self):
        super().__init__()
        self.jobs = {}

    def answer(self, request):
        path = request.path
        if path.startswith("/upload/") and request.method == "POST":
            self.upload = self._job(request.json)
            return Reply(200, {}, {"Location": f"{self.url}/upload/rest"})
        if path.startswith("/upload/"):
            return Reply(200, self.upload)
        if path.endswith("/jobs"):
            return Reply(200, self._job(request.json))
        if job := re.search("/jobs/(.+)", path):
            return Reply(200, self.jobs[job[1]])
        if job := re.search("/queries/(.+)", path):
            sql = self.jobs[job[1]]["configuration"]["query"]["query"]
            is_test = "should_warn" in sql
            fields = [{"name": "id", "type": "INTEGER"}]
            if "actual_or_expected" in sql:
                fields.append({"name": "actual_or_expected", "type": "STRING"})
            if is_test:
                fields = [{"name": "failures", "type": "INTEGER"}]
                fields += [{"name": name, "type": "BOOLEAN"} for name in ("should_warn", "should_error")]
            rows = [{"f": [{"v": value} for value in ("0", "false", "false")]}] if is_test else []
            result = {"jobComplete": True, "schema": {"fields": fields}, "rows": rows, "totalRows": str(len(rows))}
            return Reply(200, result | {"jobReference": self.jobs[job[1]]["jobReference"]})
        if place := re.search("/datasets/([^/]+)/tables$", path):
            return Reply(200, {"tables": [_table(place[1], name) for name in EXISTING]})
        if place := re.search("/datasets/([^/]+)/tables/([^/]+)$", path):
            return Reply(200, _table(*place.groups()))
        if request.method == "GET" and (place := re.search("/datasets/([^/]+)$", path)):
            return Reply(200, {"datasetReference": {"projectId": "p", "datasetId": place[1]}, "location": "US"})
        return Reply(200, request.json if request.method == "POST" else {})

    def _job(self, job):
        if "query" in job["configuration"]:
            job["configuration"]["query"]["destinationTable"] = _table("results", "rows")["tableReference"]
        job |= {"status": {"state": "DONE"}, "statistics": {"query": {"statementType": "SCRIPT"}}}
        self.jobs[job["jobReference"]["jobId"]] = job
        return job


def _table(dataset, name):
    columns = ["id", *(SNAPSHOT_COLUMNS if "history" in name else ["changed"] if "tmp" in name else ["old"])]
    return {
        "tableReference": {"projectId": "p", "datasetId": dataset, "tableId": name},
        "type": "TABLE",
        "numRows": "0",
        "schema": {"fields": [{"name": column, "type": "INTEGER"} for column in columns]},
    }
