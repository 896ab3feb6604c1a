"""Which dbt runs."""

import os
import re
from pathlib import Path

from dagship.config.settings import Settings
from dagship.system import process, toolbox

_ADAPTER_PACKAGES = {"hana": "dbt-sap-hana-cloud"}


def adapter_package(adapter: str) -> str:
    return _ADAPTER_PACKAGES.get(adapter, f"dbt-{adapter}")


def find(settings: Settings, adapter: str) -> str:
    version = settings.dbt.dbt_version or os.environ.get("DAGSHIP_DBT_VERSION")
    package = adapter_package(adapter)
    if not version:
        return process.require(
            "dbt", f"Run `pip install dbt-core {package}`, or set dbt_version in dbt.yml to have it installed."
        )
    requirements = [toolbox.pin("dbt-core", version), package, *settings.dbt.python_packages]
    return str(toolbox.environment("dbt", requirements, settings.where("dbt", "dbt_version")) / "dbt")


def identity(program: str) -> list[str]:
    """The result changes when dbt or an adapter is upgraded. Asking dbt itself takes seconds and a network."""
    real = Path(program).resolve()
    installed = sorted(path.name for path in real.parent.parent.glob("lib/*/site-packages/dbt*.dist-info"))
    return installed or [str(real), str(real.stat().st_mtime)]


def installed_version(program: str, package: str) -> str | None:
    """Return a package's version, by the metadata in dbt's virtual environment."""
    if python_of(program) is None:
        return None
    from importlib.metadata import distributions

    folders = list(map(str, Path(program).resolve().parent.parent.glob("lib/*/site-packages")))
    return next((installed.version for installed in distributions(name=package, path=folders)), None)


def python_of(program: str) -> str | None:
    """Return the Python of a dbt 1 that was installed as a package, and None for a wrapper or any other dbt."""
    if not any(name.startswith("dbt_core-1.") for name in identity(program)):
        return None
    script = Path(program).resolve()
    if (script.parent.parent / "pyvenv.cfg").exists():
        return str(script.with_name("python"))
    # In conda or in a Python image, the first line of the script names it.
    with open(script, "rb") as file:
        named = re.fullmatch(rb"#!(/\S+/python[\d.]*)\n", file.readline(4096))
    return os.fsdecode(named[1]) if named else None
