import os
import signal
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from dagship import secrets
from dagship.cli.app import app
from tests.rig import tools
from tests.rig.airbyte import Airbyte
from tests.rig.gcs import Gcs

pytest_plugins = [
    "tests.rig.airflow",
    "tests.rig.bigquery",
    "tests.rig.containers",
    "tests.rig.postgres",
    "tests.rig.kubernetes",
]

FOREIGN = (
    "CI_",
    "GITLAB_",
    "GITHUB_",
    "DBT_",
    "AIRFLOW",
    "AIRBYTE_",
    "DAGSHIP_",
    "GOOGLE_",
    "AWS_",
    "DOCKER_",
    "PG",
    "BIGQUERY_",
    "ACTIONS_",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With these marks, `-m dbt` or `-m airflow` tries another version without the rest of the suite."""
    for item in items:
        if "dbt" in item.fixturenames:
            item.add_marker("dbt")
        if {"airflow", "airflow3"} & set(item.fixturenames):
            item.add_marker("airflow")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path_factory):
    """A home and cache of the test's own, and nothing that leads to a real service."""
    home = tmp_path_factory.mktemp("home")
    (home / "cache").mkdir()
    (home / "cache" / "tools").symlink_to(tools.environments())
    for name in [name for name in os.environ if name.startswith(FOREIGN) or name == "PYTHONDONTWRITEBYTECODE"]:
        monkeypatch.delenv(name)
    settings = {"HOME": home, "DAGSHIP_CACHE_DIR": home / "cache", "DOCKER_HOST": f"unix://{home}/no-engine"}
    for name, value in (tools.OFFLINE | tools.KEPT | settings).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), *tools.PATH, os.environ["PATH"]]))
    monkeypatch.setattr(secrets, "_known", set())
    monkeypatch.setattr(secrets.forms, "exported", set())


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


class Folder:
    """A project on disk, and the command run in it."""

    def __init__(self, root, capfd):
        self.root, self._capfd = root, capfd
        root.mkdir(parents=True, exist_ok=True)

    def __truediv__(self, name):
        return self.root / name

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(
                    content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
                )
        return self

    def run(self, command, *arguments, code=0):
        self._capfd.readouterr()
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as stop:
            app([command, "--project-dir", str(self.root), *map(str, arguments)], prog_name="dagship")
        signal.signal(signal.SIGTERM, handler)
        ran = Ran(stop.value.code, *self._capfd.readouterr())
        assert code is None or ran.code == code, ran.text
        return ran

    def json(self, name, env="local"):
        return tools.read_json(self.root / "build" / env / name)

    def tasks(self, env="local", dag=0):
        return {task["id"]: task for task in self.json("graph.json", env)["dags"][dag]["tasks"]}

    def git(self, *arguments):
        return tools.git(self.root, *arguments)

    def commit(self):
        return tools.commit(self.root)


@pytest.fixture
def folder(tmp_path, capfd):
    return lambda name: Folder(tmp_path / name, capfd)


@pytest.fixture
def project(folder):
    return folder("my shöp")


@pytest.fixture
def dbt(monkeypatch):
    """Real dbt on PATH, with the DuckDB and PostgreSQL adapters."""
    folder = tools.dbt()
    first, rest = os.environ["PATH"].split(os.pathsep, 1)
    monkeypatch.setenv("PATH", os.pathsep.join([first, str(folder), rest]))
    return folder / "dbt"


@pytest.fixture
def airbyte(monkeypatch):
    with Airbyte() as server:
        monkeypatch.setenv("AIRBYTE_CLIENT_ID", server.client_id)
        monkeypatch.setenv("AIRBYTE_CLIENT_SECRET", server.client_secret)
        yield server


@pytest.fixture
def gcs(monkeypatch):
    with Gcs() as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        yield server
