"""A BigQuery emulator, and Google credentials that lead only to loopback."""

import json
import shutil
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

from dagship.engines import toolbox
from tests.rig import tools
from tests.rig.server import Reply, Server

_PACKAGES = [
    "local-bigquery==0.3.2",
    "duckdb==1.5.5",
    *(f"duckdb-extension-{name}==1.5.5" for name in ("ducklake", "icu", "spatial")),
]


class Emulator:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/bigquery/v2"

    def sql(self, text):
        reply = httpx.post(f"{self.url}/projects/p/queries", json={"query": text, "useLegacySql": False}, timeout=60)
        assert reply.is_success, reply.text
        return [[cell["v"] for cell in row["f"]] for row in reply.json().get("rows", ())]

    def datasets(self):
        return {
            item["datasetReference"]["datasetId"]
            for item in httpx.get(f"{self.url}/projects/p/datasets").json().get("datasets", ())
        } - {"local"}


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
