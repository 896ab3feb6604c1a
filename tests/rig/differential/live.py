"""A project that has been deployed and has run, which each test gets back as it was, and plain dbt as the judge."""

import json
import os
import shlex
import shutil
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import duckdb

from tests.rig import tools
from tests.rig.differential import shop, warm_python
from tests.rig.postgres import PASSWORD, Database

REVIEW = ("--env", "dev", "--review", "5")
_MADE_BY_A_REVIEW = ("build", "dbt_packages", "package-lock.yml", "shop.duckdb")


@contextmanager
def python_with_dbt():
    """A program that can stand for dbt's Python, and that starts at once."""
    with tempfile.TemporaryDirectory() as scratch:
        address, log, program = (Path(scratch) / name for name in ("socket", "log", "python"))
        client = shlex.join([sys.executable, "-IS", warm_python.__file__, str(address)])
        program.write_text(f'#!/bin/sh\nexec {client} "$@"\n')
        program.chmod(0o755)
        server = [tools.dbt() / "python", "-I", warm_python.__file__, "serve", address]
        env = tools.OFFLINE | {"HOME": scratch, "PYTHONUNBUFFERED": "1"}
        with tools.serving(server, log, env=env, cwd=_project_to_warm_up_on(Path(scratch) / "shop")):
            tools.until(lambda: "listening" in log.read_text(), "dbt's Python")
            yield program


def _project_to_warm_up_on(root):
    for name, text in shop.files("duckdb").items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    warehouse = DuckDb(root)
    warehouse.sql(shop.RAW)
    # A fork has none of the threads that DuckDB would otherwise start.
    output = warehouse.output | {"config_options": {"threads": 1}}
    (root / "profiles.yml").write_text(json.dumps({"shop": {"outputs": {"default": output}}}))
    return root


class DuckDb:
    name = "duckdb"

    def __init__(self, root):
        self._file, self._kept = root / "shop.duckdb", root / "kept.duckdb"
        self.output = {"type": "duckdb", "path": str(self._file), "schema": "analytics"}
        self.config = {
            "config/base/dbt.yml": "target: env_execution\ntarget_type: duckdb",
            "config/base/duckdb.yml": f"path: {self._file}\nschema: analytics",
        }

    def sql(self, statement):
        with duckdb.connect(self._file) as database:
            database.execute(statement)

    def keep(self):
        shutil.copy(self._file, self._kept)

    def restore(self):
        self._file.with_suffix(".duckdb.wal").unlink(missing_ok=True)
        shutil.copy(self._kept, self._file)

    def outside_the_review(self):
        catalogs = {
            "schemas": "comment",
            "tables": "sql, comment",
            "columns": "table_name, column_name, comment",
            "views": "sql, comment",
            "indexes": "sql",
            "sequences": "sql",
            "types": "type_name",
        }
        outside = "where database_name = 'shop' and schema_name not like 'ci\\_%' escape '\\'"
        with duckdb.connect(self._file) as database:
            queries = [
                f"select schema_name, {shown} from duckdb_{name}() {outside}" for name, shown in catalogs.items()
            ]
            tables = database.execute(f"select schema_name, table_name from duckdb_tables() {outside}").fetchall()
            queries += [f'select * from "{schema}"."{table}"' for schema, table in tables]
            return {query: sorted(map(repr, database.execute(query).fetchall())) for query in queries}


class Postgres:
    name = "postgres"

    def __init__(self, port):
        self._server, self._database = Database(port, "postgres"), Database(port, f"db_{uuid.uuid4().hex[:8]}")
        self._server.sql(f"create database {self._database.name}")
        self.sql, self.config = self._database.sql, self._database.config()
        login = {"host": "127.0.0.1", "port": port, "user": "postgres", "password": PASSWORD}
        self.output = {"type": "postgres", "dbname": self._database.name, "schema": "analytics", **login}

    def keep(self):
        self._server.sql(f"create database {self._database.name}_kept template {self._database.name}")

    def restore(self):
        name = self._database.name
        self._server.sql(f"drop database {name} with (force)")
        self._server.sql(f"create database {name} template {name}_kept")

    def outside_the_review(self):
        return self._database.dump("--exclude-schema=ci_*")


class Live:
    """Paths and the database's name never change, so that each parse can start from the one before."""

    def __init__(self, root, warehouse, python):
        self.warehouse, self._python = warehouse, python
        self._files, self._kept = root / "files", root / "kept"
        self.project_root, self.cache = self._files / "shop", self._files / "cache"
        self._judge = self._files / "judge"

    def go_live(self, project):
        self._judge.mkdir()
        profile = {"shop": {"target": "env_execution", "outputs": {"env_execution": self.warehouse.output}}}
        (self._judge / "profiles.yml").write_text(json.dumps(profile))
        project.write(shop.files(self.warehouse.name) | self.warehouse.config)
        project.write({"config/dev/airflow.yml": f"dags_path: {self._files}/bucket/dags"})
        self.warehouse.sql(shop.RAW)
        project.run("deploy", "--env", "dev")
        # A unit test that mocks `this` needs the table of an earlier run.
        self.run_in_production("--exclude-resource-type", "unit_test")
        self.warehouse.sql(shop.LATE_ROWS)
        self.warehouse.keep()
        # The review of an edit then starts from the parses of this one, and from no build/, as in CI.
        seed = (project / "seeds/rates.csv").read_text()
        project.write({"seeds/rates.csv": f"{seed}3,9"}).run("test", *REVIEW)
        shutil.rmtree(project.write({"seeds/rates.csv": seed}) / "build")
        shutil.copytree(self._files, self._kept, symlinks=True)

    def restore(self):
        shutil.rmtree(self._files)
        shutil.copytree(self._kept, self._files, symlinks=True)
        self.warehouse.restore()

    def outside_the_review(self):
        """The warehouse, the deployed files and the project's own."""
        paths = [*(self._files / "bucket").rglob("*"), *self.project_root.rglob("*")]
        files = {path: path.read_bytes() for path in paths if path.is_file() and not self._is_output(path)}
        return files, self.warehouse.outside_the_review()

    def _is_output(self, path):
        return any(path.is_relative_to(self.project_root / name) for name in _MADE_BY_A_REVIEW)

    def run_in_production(self, *arguments):
        done = self.plain_build(*arguments)
        assert done.returncode == 0, done.stdout

    def plain_build(self, *arguments, env=None):
        folders = ("--profiles-dir", self._judge, "--target-path", self._judge / "target", "--log-path", self._judge)
        dbt = (self._python, "-c", "from dbt.cli.main import cli; cli()")
        env = os.environ | {"DBT_LOG_LEVEL_FILE": "none", "DBT_WRITE_JSON": "false"} | (env or {})
        return tools.run(*dbt, "build", *folders, *arguments, cwd=self.project_root, env=env, check=False)
