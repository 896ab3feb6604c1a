"""Each engine gets a Python that it runs on."""

import os
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from dagship.errors import BadInput
from dagship.system import pythons, toolbox
from tests.rig import tools
from tests.rig.samples import PLAIN_DBT


def run_kit_on(monkeypatch, minor):
    monkeypatch.setattr(pythons, "sys", SimpleNamespace(version_info=SimpleNamespace(minor=minor), maxsize=sys.maxsize))


@pytest.mark.parametrize(
    ("own", "package", "version", "expected"),
    [
        (14, "dbt-core", "1.11", "3.11 to 3.13"),
        (14, "dbt-core", "1.10.23", "3.11 to 3.13"),
        (14, "dbt-core", "1.12", "None"),
        (13, "dbt-core", "1.11", "None"),
        (13, "dbt-core", "1.9", "3.11 to 3.12"),
        (12, "dbt-core", "1.8", "None"),
        (13, "apache-airflow", "2", "3.11 to 3.12"),
        (13, "apache-airflow", "2.11.1", "3.11 to 3.12"),
        (12, "apache-airflow", "2.8", "3.11"),
        (13, "apache-airflow", "3.0", "3.11 to 3.12"),
        (14, "apache-airflow", "3.1.8", "3.11 to 3.13"),
        (14, "apache-airflow", "3", "None"),
        (15, "apache-airflow", "3.3.1", "3.11 to 3.14"),
        (14, "apache-airflow-providers-airbyte", "2.0", "None"),
    ],
)
def test_the_kits_own_python_is_used_only_where_it_suits(monkeypatch, own, package, version, expected):
    run_kit_on(monkeypatch, own)
    assert str(pythons.instead_of_own([toolbox.pin(package, version), "dbt-duckdb"])) == expected


@pytest.fixture
def bare_machine(monkeypatch, tmp_path):
    """No Python on PATH, a kit on a Python that is too new, and an index that holds an empty dbt-core 1.12."""
    run_kit_on(monkeypatch, 15)
    with zipfile.ZipFile(tmp_path / "dbt_core-1.12.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("dbt_core-1.12.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: dbt-core\nVersion: 1.12.0\n")
        wheel.writestr("dbt_core-1.12.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("dbt_core-1.12.0.dist-info/RECORD", "")
    for name in ("PATH", "PYENV_ROOT", "RUNNER_TOOL_CACHE", "DAGSHIP_CACHE_DIR", "UV_FIND_LINKS", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    return tmp_path


def provide_python(folder):
    folder.mkdir(parents=True)
    (folder / "python3").symlink_to(Path(sys.executable).resolve())


@pytest.mark.parametrize("folder", ["versions/3.99.0/bin", "Python/3.99.0/x64/bin"], ids=["pyenv", "github"])
def test_a_python_off_the_path_is_found_and_an_environment_that_lost_it_is_made_again(bare_machine, folder):
    provide_python(bare_machine / folder)
    python = toolbox.environment("dbt", ["dbt-core==1.12.*"]) / "python"
    python.unlink()
    python.symlink_to(bare_machine / "gone")
    assert toolbox.environment("dbt", ["dbt-core==1.12.*"]) == python.parent
    assert tools.run(python, "-c", "import importlib.metadata as m; print(m.version('dbt-core'))").stdout == "1.12.0\n"


def test_without_a_suitable_python_the_error_says_what_to_install(bare_machine):
    with pytest.raises(BadInput) as error:
        toolbox.environment("dbt", ["dbt-core==1.11.*"])
    assert "Install Python 3.11 to 3.13" in error.value.problems[0].fix


def test_the_address_of_a_package_is_not_kept_in_the_cache(bare_machine):
    provide_python(bare_machine / "versions/3.99.0/bin")
    private = bare_machine / "token-8f3a" / "dbt_core-1.12.0-py3-none-any.whl"
    private.parent.mkdir()
    (bare_machine / private.name).rename(private)
    toolbox.environment("dbt", [f"dbt-core @ {private.as_uri()}"])
    kept = [path for path in (bare_machine / "tools").rglob("*") if path.is_file() and not path.is_symlink()]
    assert kept and not [path for path in kept if b"token-8f3a" in path.read_bytes()]


def test_a_dbt_that_dies_on_import_is_reported_with_the_cause(project, tmp_path, monkeypatch):
    (dbt := tmp_path / "dbt").write_text(f"#!{sys.executable}\nimport a_library_for_older_pythons\n")
    dbt.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    error = project.write(PLAIN_DBT).run("compile", code=2).err
    assert "dbt does not start: ModuleNotFoundError: No module named 'a_library_for_older_pythons'" in error
