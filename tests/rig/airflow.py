"""Real Airflow 3 and 2.11, each with a SQLite database."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

from tests.rig import tools

VERSIONS = {"3": tools.AIRFLOW_3_VERSION, "2": "2.11.1"}
# A Kubernetes provider that Composer has shipped with Airflow 2.11.
OLD_PROVIDER = "10.11.1"
_DRIVER = Path(__file__).with_name("airflow_driver.py")


class Airflow:
    def __init__(self, version, home):
        self.home = home
        self.python = tools.airflow(version)
        # `version` may be only the start of one, such as "3".
        (installed,) = self.python.parents[1].glob("lib/*/site-packages/apache_airflow-*.dist-info")
        self.version = installed.stem.partition("-")[2]
        self.env = {}
        self._children = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """A test that fails early leaves a run that would wait ten minutes for its pod."""
        for child in self._children:
            child.kill()
            child.wait()

    def environment(self, folder):
        settings = {
            "AIRFLOW_HOME": self.home,
            "AIRFLOW__CORE__DAGS_FOLDER": folder,
            "AIRFLOW__CORE__LOAD_EXAMPLES": False,
            "AIRFLOW__CORE__FERNET_KEY": "",
        }
        return os.environ | {name: str(value) for name, value in (settings | self.env).items()}

    def _migrate(self):
        """Migrating takes seconds, so a fresh database is kept beside the installation."""
        fresh = self.python.parents[1] / "fresh.db"
        with FileLock(f"{fresh}.lock"):
            if not fresh.exists():
                tools.run(self.python, "-m", "airflow", "db", "migrate", env=self.environment(self.home))
                tools.run(
                    self.python,
                    "-c",
                    "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('vacuum into ?', sys.argv[2:])",
                    self.home / "airflow.db",
                    fresh,
                )
            elif not (self.home / "airflow.db").exists():
                for journal in self.home.glob("airflow.db-*"):
                    journal.unlink()
                shutil.copy(fresh, self.home / "airflow.db")

    def start(self, folder, *runs):
        """Each run is a dict with `dag`, and maybe `date` and `conf`."""
        self._migrate()
        with open(self.home / "log", "ab") as log:
            argv = [self.python, "-P", _DRIVER, folder, json.dumps(runs), self.home / "answer.json"]
            child = subprocess.Popen(argv, env=self.environment(folder), stdout=log, stderr=log, cwd=self.home)
        self._children.append(child)
        return child

    def finish(self, child):
        """For each run, its `state` and the state of each of its `tasks`."""
        try:
            assert child.wait(600) == 0, self.log[-6000:]
        finally:
            child.kill()
        return tools.read_json(self.home / "answer.json")

    def run(self, folder, dag, **run):
        return self.finish(self.start(folder, {"dag": dag, **run}))[0]

    def evaluate(self, folder, code):
        """The JSON value that `code` leaves in `answer`, given `dags` by id."""
        program = (
            "import json, sys\n"
            "try:\n    from airflow.dag_processing.dagbag import DagBag\n"
            "except ImportError:\n    from airflow.models.dagbag import DagBag\n"
            "sys.path.insert(0, sys.argv[1])\nbag = DagBag(sys.argv[1])\nassert not bag.import_errors, bag.import_errors\ndags = bag.dags\n"
            f"{code}\njson.dump(answer, open(sys.argv[2], 'w'), default=str)"
        )
        tools.run(
            self.python, "-c", program, folder, self.home / "answer.json", env=self.environment(folder), cwd=self.home
        )
        return tools.read_json(self.home / "answer.json")

    @property
    def log(self):
        return (self.home / "log").read_text()


@pytest.fixture(params=VERSIONS.values())
def airflow(request, tmp_path_factory):
    with Airflow(request.param, tmp_path_factory.mktemp("airflow")) as started:
        yield started


@pytest.fixture
def airflow3(tmp_path_factory):
    with Airflow(VERSIONS["3"], tmp_path_factory.mktemp("airflow")) as started:
        yield started


@pytest.fixture
def airflow_with_old_provider(tmp_path_factory):
    provider = f"apache-airflow-providers-cncf-kubernetes=={OLD_PROVIDER}"
    with Airflow(VERSIONS["2"], tmp_path_factory.mktemp("airflow")) as started:
        started.python = tools.environment("airflow", f"apache-airflow=={started.version}", provider) / "python"
        yield started
