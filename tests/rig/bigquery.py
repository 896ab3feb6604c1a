"""A BigQuery emulator, the rules that it lacks, a fake of dry runs, and Google credentials that lead only to loopback."""

import json
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

from dagship.system import toolbox
from tests.rig import tools
from tests.rig.server import Refusal, Reply, Server, forward

_PACKAGES = [
    "local-bigquery==0.3.2",
    "duckdb==1.5.5",
    *(f"duckdb-extension-{name}==1.5.5" for name in ("ducklake", "icu", "spatial")),
]


class Emulator:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}/bigquery/v2"

    def sql(self, text):
        reply = httpx.post(f"{self.url}/projects/p/queries", json={"query": text, "useLegacySql": False}, timeout=60)
        assert reply.is_success, reply.text
        return [[cell["v"] for cell in row["f"]] for row in reply.json().get("rows", ())]

    def datasets(self):
        return {
            item["datasetReference"]["datasetId"]
            for item in httpx.get(f"{self.url}/projects/p/datasets").json().get("datasets", ())
        } - {"local"}


def refusal(status, reason, message):
    error = {"message": message, "domain": "global", "reason": reason}
    return Refusal(status, {"error": {"code": status, "message": message, "errors": [error]}})


class Rules(Server):
    """Stands in front of the emulator, which clones anything and replaces any table. This follows BigQuery's manual.

    A copy job is still running when it is accepted, and tells of its failure only when it is asked about.
    """

    def __init__(self, emulator):
        super().__init__()
        self.emulator = emulator
        # The tables, as `dataset.name`, whose rows this identity may not read.
        self.forbidden = set()
        # The source of each clone that was made, by the clone's name.
        self.clones = {}
        self._copy_jobs, self._locations = {}, {}

    def answer(self, request):
        is_job = request.method == "POST" and request.path.endswith("/jobs")
        configuration = request.json["configuration"] if is_job else {}
        if "copy" in configuration:
            return self._copy(request, configuration["copy"])
        if status := self._copy_jobs.get(request.path.partition("/jobs/")[2]):
            return Reply(200, {"status": status})
        sql = configuration.get("query", {}).get("query", "")
        if made := re.match(r"create schema if not exists `p\.(\w+)`", sql):
            # BigQuery makes a dataset where the job runs, and the emulator always in the US.
            self._locations[made[1]] = request.json["jobReference"]["location"]
        self._check_replacement(sql)
        return forward(request, self.emulator.port)

    def _get(self, dataset, table=None):
        reply = httpx.get(f"{self.emulator.url}/projects/p/datasets/{dataset}" + (f"/tables/{table}" if table else ""))
        return reply.json() if reply.is_success else None

    def _copy(self, request, copy):
        job_id = request.json["jobReference"]["jobId"]
        if job_id in self._copy_jobs:
            raise refusal(409, "duplicate", f"Already Exists: Job p:{job_id}")
        assert copy["operationType"] == "CLONE"
        source, clone = ((copy[key]["datasetId"], copy[key]["tableId"]) for key in ("sourceTable", "destinationTable"))
        if ".".join(source) in self.forbidden:
            denied = f"Access Denied: Table p:{'.'.join(source)}: Permission bigquery.tables.getData denied"
            raise refusal(403, "accessDenied", denied)
        self._copy_jobs[job_id] = {"state": "DONE"}
        if objection := self._objection(source, clone, copy["writeDisposition"]):
            self._copy_jobs[job_id]["errorResult"] = {"reason": "invalid", "message": objection}
        else:
            forward(request, self.emulator.port)
            while httpx.get(f"{self.emulator.url}/projects/p/jobs/{job_id}").json()["status"]["state"] != "DONE":
                time.sleep(0.02)
            self.clones[".".join(clone)] = ".".join(source)
        return Reply(200, {"status": {"state": "RUNNING"}})

    def _objection(self, source, clone, disposition):
        table, dataset = self._get(*source), self._get(clone[0])
        if not (table and dataset):
            return f"Not found: {'Dataset p:' + clone[0] if table else 'Table p:' + '.'.join(source)}"
        if table["type"] in ("VIEW", "MATERIALIZED_VIEW", "EXTERNAL"):
            return f"{'.'.join(source)} is not allowed for this operation because it is currently a {table['type']}"
        if len({self._locations.get(name, self._get(name)["location"]) for name in (source[0], clone[0])}) > 1:
            return "A clone must be in the same region as its table"
        if disposition == "WRITE_APPEND":
            return "A clone cannot be appended to a table"
        return f"Already Exists: Table p:{'.'.join(clone)}" if self._get(*clone) else None

    def _check_replacement(self, sql):
        for name, partitioning in re.findall(r"create or replace table `p\.([^`]+)` (partition by)?", sql):
            # The emulator's clones lose their partitioning, and BigQuery's keep it.
            table = self._get(*name.split(".")) and self._get(*self.clones.get(name, name).split("."))
            if table and bool(partitioning) != ("timePartitioning" in table):
                raise refusal(400, "invalidQuery", "Cannot replace a table with a different partitioning spec")


@dataclass
class Table:
    columns: dict
    size: int = 0
    needs_filter_on: str = ""
    is_forbidden: bool = False


class DryRuns(Server):
    """The emulator knows no sizes, rights or limits, and runs a script to its end. This follows BigQuery's manual.

    `tables` is keyed by `dataset.name`, in the project p. The identity may read and run jobs, and may not write.
    """

    def __init__(self, tables):
        super().__init__()
        self.tables = tables

    @property
    def queries(self):
        return [request.json["configuration"]["query"]["query"] for request in self.writes]

    def answer(self, request):
        project, _, path = request.path.removeprefix("/bigquery/v2/projects/").partition("/")
        if project != "p":
            raise refusal(404, "notFound", f"Not found: Project {project}")
        if request.method == "GET":
            return self._listing(path)
        job = request.json["configuration"]
        assert path == "jobs" and job["dryRun"] is True and job["query"]["useLegacySql"] is False
        size = self._script(job["query"]["query"])
        return Reply(200, {"status": {"state": "DONE"}, "statistics": {"totalBytesProcessed": str(size)}})

    def _listing(self, path):
        if path.endswith("/routines"):
            return Reply(200, {})
        if not (match := re.fullmatch(r"datasets/(\w+)/tables", path)):
            raise refusal(404, "notFound", f"Not found: {path}")
        references = [
            {"projectId": "p", "datasetId": match[1], "tableId": name.partition(".")[2]}
            for name in self.tables
            if name.startswith(f"{match[1]}.")
        ]
        return Reply(200, {"tables": [{"tableReference": item, "type": "TABLE"} for item in references]})

    def _script(self, sql):
        import sqlglot
        from sqlglot import exp

        try:
            statements = [item for item in sqlglot.parse(sql, "bigquery") if item]
        except sqlglot.errors.SqlglotError as error:
            raise refusal(400, "invalidQuery", f"Syntax error: {str(error).splitlines()[0]}") from None
        is_script = not all(isinstance(item, exp.Create) and item.kind == "FUNCTION" for item in statements[:-1])
        variables, functions, size = {}, set(), 0
        for index, statement in enumerate(statements):
            if isinstance(statement, exp.Declare):
                if not all(isinstance(item, exp.Declare) for item in statements[:index]):
                    raise refusal(
                        400, "invalidQuery", "Variable declarations are allowed only at the start of a script"
                    )
                for item in statement.expressions:
                    variables[item.find(exp.Identifier).name] = item.args["kind"].sql("bigquery").lower()
            if isinstance(statement, exp.Create) and statement.kind == "FUNCTION" and not is_script:
                functions.add(statement.find(exp.Table).name)
            elif isinstance(statement, exp.Create) and statement.find(exp.TemporaryProperty):
                if statement.kind == "TABLE":
                    raise refusal(400, "invalidQuery", "Dry runs of CREATE TEMP TABLE are not supported")
                break
            elif isinstance(statement, exp.Command):
                break
            elif isinstance(statement, exp.Create | exp.Insert | exp.Delete):
                raise refusal(403, "accessDenied", "Access Denied: Permission bigquery.tables.updateData denied")
            else:
                size += self._query(statement, variables, functions)
        return size

    def _query(self, query, variables, functions):
        from sqlglot import exp

        tables = {f"{item.db}.{item.name}": self._table(item) for item in query.find_all(exp.Table) if item.db}
        types = variables | {name: kind for table in tables.values() for name, kind in table.columns.items()}
        aliases = {alias.alias for alias in query.find_all(exp.Alias)}
        for column in query.find_all(exp.Column):
            if column.name not in types and column.name not in aliases:
                raise refusal(400, "invalidQuery", f"Unrecognized name: {column.name} at [1:1]")
        for call in query.find_all(exp.Anonymous):
            if call.name not in functions:
                raise refusal(400, "invalidQuery", f"Function not found: {call.name} at [1:1]")
        for comparison in query.find_all(exp.GT, exp.GTE):
            if len({types[side.name] for side in (comparison.left, comparison.right) if side.name in types}) > 1:
                raise refusal(400, "invalidQuery", "No matching signature for operator > at [1:1]")
        filtered = {column.name for where in query.find_all(exp.Where) for column in where.find_all(exp.Column)}
        for name, table in tables.items():
            if table.needs_filter_on and table.needs_filter_on not in filtered:
                message = (
                    f"Cannot query over table 'p.{name}' without a filter over column(s) '{table.needs_filter_on}'"
                )
                raise refusal(400, "invalidQuery", f"{message} that can be used for partition elimination")
        return sum(table.size for table in tables.values())

    def _table(self, reference):
        name = f"{reference.db}.{reference.name}"
        if reference.catalog not in ("", "p"):
            raise refusal(404, "notFound", f"Not found: Project {reference.catalog}")
        if name not in self.tables:
            raise refusal(404, "notFound", f"Not found: Table p:{name} was not found in location EU")
        if self.tables[name].is_forbidden:
            denied = f"User does not have permission to query table p:{name}, or perhaps it does not exist."
            raise refusal(403, "accessDenied", f"Access Denied: Table p:{name}: {denied}")
        return self.tables[name]


@pytest.fixture
def google(tmp_path, monkeypatch):
    with Server(
        lambda request: Reply(200, {"access_token": "dummy-token", "expires_in": 3600, "projectId": "p"})
    ) as server:
        (tmp_path / "subject").write_text("identity")
        key = {
            "type": "external_account",
            "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/a/providers/b",
        }
        key |= {
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": server.url,
            "cloud_resource_manager_url": f"{server.url}/",
        }
        (tmp_path / "google.json").write_text(
            json.dumps(key | {"credential_source": {"file": str(tmp_path / "subject")}})
        )
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "google.json"))
        yield server


def _install(folder):
    pythons = [shutil.which("python3.13"), *sorted(Path(tools.PYENV).glob("versions/3.13*/bin/python"))]
    python = next((path for path in filter(None, pythons) if not tools.run(path, "-V", check=False).returncode), None)
    tools.run(
        find_uv_bin(), "venv", "--python", python or tools.missing("the BigQuery emulator needs Python 3.13"), folder
    )
    tools.run(find_uv_bin(), "pip", "install", "--python", folder, *_PACKAGES)


@pytest.fixture
def bigquery(google, tmp_path, monkeypatch):
    folder, port = toolbox.once("bigquery-emulator", _install), tools.free_port()
    extensions = list(folder.rglob("*.duckdb_extension"))
    tools.run(
        folder / "bin/python",
        "-c",
        "import duckdb, sys; [duckdb.install_extension(path) for path in sys.argv[1:]]",
        *extensions,
    )
    argv = [
        folder / "bin/local-bigquery",
        "--host=127.0.0.1",
        f"--port={port}",
        f"--grpc-port={tools.free_port()}",
        "--project=p",
        f"--data-dir={tmp_path}/bigquery",
    ]
    with tools.serving(argv, tmp_path / "bigquery.log", port, "kill"):
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", Emulator(port).url)
        yield Emulator(port)


@pytest.fixture
def bigquery_rules(bigquery, monkeypatch):
    with Rules(bigquery) as rules:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", f"{rules.url}/bigquery/v2")
        yield rules
