"""Outside programs for the tests."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest
from platformdirs import user_cache_path

from dagship import files
from dagship.system import toolbox

ROOT = Path(__file__).parents[2]
# What .ci/install puts outside the system's packages.
TOOLS = Path(os.environ.get("DAGSHIP_TEST_TOOLS") or user_cache_path("dagship-tests"))
PATH = [
    str(path)
    for path in (
        TOOLS / "conda/bin",
        "/usr/sbin",
        TOOLS / "npm/node_modules/.bin",
        *Path("/usr/lib/postgresql").glob("*/bin"),
    )
]
PYENV = os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv"
IS_STRICT = bool(os.environ.get("DAGSHIP_TEST_STRICT"))
# The versions under test. Each stands for the newest release that starts with it.
DBT_VERSION = os.environ.get("DAGSHIP_TEST_DBT") or "1.11"
AIRFLOW_3_VERSION = os.environ.get("DAGSHIP_TEST_AIRFLOW") or "3.3.1"
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DATAHUB_TELEMETRY_ENABLED": "false",
    "SCARF_NO_ANALYTICS": "true",
    "AIRFLOW__COSMOS__ENABLE_TELEMETRY": "False",
    "AIRFLOW__DAG_FACTORY__ENABLE_TELEMETRY": "False",
    "ACT_DISABLE_VERSION_CHECK": "1",
    "NO_GCE_CHECK": "true",
    "METADATA_SERVER_DETECTION": "none",
    "AWS_EC2_METADATA_DISABLED": "true",
    "UV_PYTHON_DOWNLOADS": "never",
}
# Caches that stay the user's own when a test gets a home of its own.
KEPT = {
    "UV_CACHE_DIR": os.environ.get("UV_CACHE_DIR") or user_cache_path("uv"),
    "npm_config_cache": os.environ.get("npm_config_cache") or Path.home() / ".npm",  # noqa: SIM112
    "PYENV_ROOT": PYENV,
    "npm_config_userconfig": Path.home() / ".npmrc",
}
_CACHE = files.cache_dir()


def missing(reason):
    (pytest.fail if IS_STRICT else pytest.skip)(reason)


def program(name):
    return shutil.which(name, path=os.pathsep.join([*PATH, os.environ["PATH"]])) or missing(f"{name} is not installed")


def environments():
    (_CACHE / "tools").mkdir(parents=True, exist_ok=True)
    return _CACHE / "tools"


def environment(name, *requirements):
    with mock.patch.dict(os.environ, DAGSHIP_CACHE_DIR=str(_CACHE)):
        return toolbox.environment(name, requirements)


def dbt():
    return environment("dbt", toolbox.pin("dbt-core", DBT_VERSION), "dbt-duckdb", "dbt-postgres")


def skip_before_dbt(*oldest):
    """For a test whose project uses what an older dbt does not have."""
    version = tuple(map(int, DBT_VERSION.split(".")))
    if len(version) > 1 and version < oldest:
        pytest.skip(f"its project needs dbt {'.'.join(map(str, oldest))}")


def airflow(version):
    providers = ("apache-airflow-providers-airbyte", "apache-airflow-providers-cncf-kubernetes")
    return environment("airflow", toolbox.pin("apache-airflow", version), *providers) / "python"


def yaml_peers():
    packages = (
        "apache-airflow==3.3.1",
        "apache-airflow-providers-cncf-kubernetes",
        "dag-factory==1.1.*",
        "gusty==0.23.*",
    )
    return environment("yaml-peers", *packages) / "python"


def run(*argv, check=True, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, check=False, timeout=900, **options)
    assert not (check and done.returncode), (done.stdout + done.stderr)[-8000:]
    return done


def git(root, *arguments):
    return run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments, cwd=root).stdout.strip()


def commit(root):
    if not (root / ".git").exists():
        git(root, "init", "--quiet", "--initial-branch=main")
    git(root, "add", "--all")
    git(root, "commit", "--quiet", "--allow-empty", "--message=change")
    return git(root, "rev-parse", "HEAD")


def read_json(path):
    return json.loads(Path(path).read_bytes())


def copy_example(name, to):
    made = shutil.ignore_patterns("build", "target", "logs", "*.duckdb", "node_modules")
    shutil.copytree(ROOT / "examples" / name, to, ignore=made, dirs_exist_ok=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(argv, log, port=None, stop="terminate", **options):
    with (
        open(log, "wb") as output,
        subprocess.Popen(list(map(str, argv)), stdout=output, stderr=output, **options) as child,
    ):
        try:
            until(lambda: port is None or is_listening(port) or child.poll() is not None, argv[0])
            assert port is None or child.poll() is None, Path(log).read_text()
            yield child
        finally:
            getattr(child, stop)()
