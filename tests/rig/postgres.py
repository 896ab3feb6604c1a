"""A real PostgreSQL on loopback."""

import os
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.rig import tools

PASSWORD = "warehouse-s3cret"


class Database:
    def __init__(self, port, name):
        self.port, self.name = port, name

    def _client(self, program, *arguments):
        login = ("-h", "127.0.0.1", "-p", self.port, "-U", "postgres", "-d", self.name)
        return tools.run(tools.program(program), *login, *arguments, env=os.environ | {"PGPASSWORD": PASSWORD}).stdout

    def sql(self, statement):
        return self._client("psql", "-XAtc", statement).split()

    def dump(self, *options):
        """The lines of every definition, row, grant and sequence. Those that hold the dump's random key are left out."""
        lines = self._client("pg_dump", *options).splitlines()
        return [line for line in lines if not line.startswith(("\\restrict", "\\unrestrict"))]

    def tables(self):
        return set(
            self.sql(
                "select table_schema || '.' || table_name from information_schema.tables where table_schema not in ('pg_catalog', 'information_schema')"
            )
        )

    def config(self, schema="analytics"):
        return {
            "config/base/dbt.yml": "target: env_execution\ntarget_type: postgres",
            "config/base/postgres.yml": f"""
                host: 127.0.0.1
                port: {self.port}
                user: postgres
                password: "{{{{ env_var('WAREHOUSE_LOGIN') }}}}"
                dbname: {self.name}
                schema: {schema}
                threads: 4
                """,
        }


@pytest.fixture(scope="session")
def postgres_port():
    initdb, postgres, port = tools.program("initdb"), tools.program("postgres"), tools.free_port()
    # The server refuses to run as root, and pytest's own folders are closed to other users.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "password").write_text(PASSWORD)
        if user:
            shutil.chown(scratch, "nobody")
        tools.run(
            initdb,
            "-D",
            "data",
            "-U",
            "postgres",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "--no-sync",
            cwd=scratch,
            **user,
        )
        argv = [postgres, "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", scratch, "-F"]
        with tools.serving(argv, Path(scratch) / "log", port, cwd=scratch, **user):
            tools.until(lambda: "ready to accept" in (Path(scratch) / "log").read_text(), "PostgreSQL")
            yield port


@pytest.fixture
def postgres(postgres_port, monkeypatch):
    name = f"db_{uuid.uuid4().hex[:8]}"
    Database(postgres_port, "postgres").sql(f"create database {name}")
    monkeypatch.setenv("WAREHOUSE_LOGIN", PASSWORD)
    return Database(postgres_port, name)
