"""Loading DAG files in real Airflow."""

import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dagship import files, secrets
from dagship.config.settings import Settings
from dagship.engines import process, toolbox
from dagship.errors import BadInput

_PROBE = Path(__file__).with_name("airflow_probe.py.in")
_ALWAYS = ("airbyte", "cncf-kubernetes")
_BUNDLED = {"standard", "smtp", "common-sql", "common-compat", "common-io"}
_TWO_PART_PROVIDERS = "apache|atlassian|cncf|common|dbt|microsoft"


def installed_python(settings: Settings, content: Mapping[str, bytes]) -> str:
    """An Airflow of the configured version, with the providers that the files import."""
    pattern = rf"airflow\.providers\.((?:(?:{_TWO_PART_PROVIDERS})\.)?\w+)".encode()
    providers = {name.decode().replace(".", "-") for data in content.values() for name in re.findall(pattern, data)}
    requirements = [toolbox.pin("apache-airflow", settings.airflow.airflow_version), *settings.airflow.airflow_packages]
    requirements += [f"apache-airflow-providers-{name}" for name in sorted(providers.union(_ALWAYS) - _BUNDLED)]
    return str(toolbox.environment("airflow", requirements, settings.where("airflow", "airflow_version")) / "python")


def load(python: str, content: Mapping[str, bytes]) -> Any:
    """Airflow's version, its import errors by file, and each DAG's tasks, edges and faults."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, answer = Path(scratch).resolve() / "dags", Path(scratch) / "answer.json"
        files.write_tree(folder, content)
        done = process.stream(
            [python, "-c", _PROBE.read_text(encoding="utf-8"), str(folder), str(answer)],
            Path(scratch),
            _environment(scratch, folder),
            quiet=True,
        )
        if not answer.exists():
            reason = "".join(done.output.strip().splitlines()[-1:])
            raise BadInput(
                f"Airflow does not start under {python}: {reason}", fix="Give a Python that has apache-airflow."
            )
        return json.loads(answer.read_bytes())


def _environment(scratch: str, folder: Path) -> dict[str, str]:
    """The user's own Airflow, its database and its secrets stay out of reach."""
    env = {
        name: value
        for name, value in secrets.harmless_environment().items()
        if not name.startswith(("AIRFLOW", "PYTHONDONTWRITEBYTECODE"))
    }
    return env | {
        "AIRFLOW_HOME": scratch,
        "AIRFLOW__CORE__DAGS_FOLDER": str(folder),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
        "AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACK_DEPTH": "50",
    }
