"""Loading DAG files in real Airflow."""

import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from dagship import files, secrets
from dagship.engines.airflow_install import Installation
from dagship.errors import BadInput
from dagship.system import process

_PROBE = Path(__file__).with_name("airflow_probe")


class Probe:
    """A process that imports Airflow, waits for the DAG files, and loads them once."""

    def __init__(self, child: "subprocess.Popen[bytes]", scratch: Path) -> None:
        self._child = child
        self._scratch = scratch

    def load(self, content: Mapping[str, bytes]) -> Any:
        """Airflow's version and packages, its import errors by file, and each DAG's tasks, edges and faults."""
        files.write_tree(self._scratch / "dags", content)
        with process.timed(["airflow"]):
            self._child.communicate(b"load\n")
        if not (self._scratch / "answer.json").exists():
            output = (self._scratch / "log").read_text(errors="replace")
            reason = "".join(output.strip().splitlines()[-1:])
            raise BadInput(f"Airflow does not start: {reason}", fix="Give a Python that has apache-airflow.")
        return json.loads((self._scratch / "answer.json").read_bytes())


@contextmanager
def start(airflow: str | Installation, *, has_pods: bool) -> Iterator[Probe]:
    """Returns at once. `airflow` is a Python that has it, or what the new process is to install first."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        (scratch / "dags").mkdir()
        files.write_tree(scratch / "probe", {path.stem: path.read_bytes() for path in _PROBE.glob("*.py.in")})
        arguments = [str(scratch / name) for name in ("probe/probe_main.py", "dags", "answer.json")]
        if has_pods:
            # The probe imports any further arguments as modules while it waits.
            arguments.append("airflow.providers.cncf.kubernetes.operators.pod")
        with open(scratch / "log", "wb") as log, _launch(airflow, arguments, scratch, log) as child:
            try:
                yield Probe(child, scratch)
            finally:
                # The group includes uv. An installation that was cut short is begun again by the next run.
                if child.returncode is None:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(child.pid, signal.SIGKILL)
                    child.wait()


def _launch(
    airflow: str | Installation, arguments: list[str], scratch: Path, log: BinaryIO
) -> "subprocess.Popen[bytes]":
    if isinstance(airflow, str):
        argv = [airflow, *arguments]
        env = _environment(scratch)
        cwd = scratch
    else:
        # The new process runs this module. It keeps the user's environment only while it installs Airflow.
        order = scratch / "order"
        order.write_bytes(pickle.dumps((airflow, arguments, _environment(scratch))))
        argv = [sys.executable, "-P", "-m", __name__, str(order)]
        env = None
        cwd = None
    return subprocess.Popen(argv, cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=log, stderr=log, process_group=0)


def _environment(scratch: Path) -> dict[str, str]:
    """The user's own Airflow, its database and its secrets stay out of reach."""
    inherited = secrets.harmless_environment()
    left_out = ("AIRFLOW", "PYTHONDONTWRITEBYTECODE")
    env = {name: value for name, value in inherited.items() if not name.startswith(left_out)}
    return env | {
        "AIRFLOW_HOME": str(scratch),
        "AIRFLOW__CORE__DAGS_FOLDER": str(scratch / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
        "AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACK_DEPTH": "50",
    }


def _install_and_become_probe(order: Path) -> None:
    """Installing in the probe's own process keeps it silent, and lets one signal end it at any point."""
    # dbt's results are needed first, so the installation gives way to it. A dbt build keeps only one core busy.
    os.nice(10)
    installation, arguments, env = pickle.loads(order.read_bytes())
    python = installation.python()
    os.chdir(order.parent)
    os.execve(python, [python, *arguments], env)


if __name__ == "__main__":
    _install_and_become_probe(Path(sys.argv[1]))
