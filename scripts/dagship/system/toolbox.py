"""Python environments for dbt and Airflow, installed once by uv and kept in the user's cache.

CI jobs share the folder `tools` through the forge's cache, so nothing secret may be written there.
"""

import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from dagship import files, log
from dagship.errors import BadInput, DagshipError, ServiceFailed, Where
from dagship.system import process, pythons

_MOST_NAMED = 5


def pin(package: str, version: str) -> str:
    """`1.11` means the newest 1.11.x."""
    if version.count(".") >= 2:
        return f"{package}=={version}"
    return f"{package}=={version}.*"


def environment(name: str, requirements: Sequence[str], where: Where | None = None) -> Path:
    """The `bin` folder of an environment that has `requirements`, on a Python that they run on."""
    other_pythons = pythons.instead_of_own(requirements)
    python_key = (other_pythons.request,) if other_pythons else (sys.version, sys.base_prefix)
    key = f"{name}-{files.fingerprint(sorted(requirements), *python_key)[:12]}"
    # bin/python is a link, and a restored cache can outlive the Python that it leads to.
    installed = once(key, lambda folder: _install(folder, requirements, other_pythons, where), needed_file="bin/python")
    return installed / "bin"


def once(name: str, install: Callable[[Path], None], needed_file: str = "") -> Path:
    """A folder of the cache that `install` has filled, whole, even if several processes ask at once.

    It is filled again if its `needed_file` has gone.
    """
    # Installed scripts name their folder, and must outlive a link that led to it.
    folder = (files.cache_dir() / "tools").resolve() / name

    def is_ready() -> bool:
        return (folder / "ready").exists() and (folder / needed_file).exists()

    if not is_ready():
        from filelock import FileLock

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            # Another process may have filled the folder while this one waited for the lock.
            if not is_ready():
                shutil.rmtree(folder, ignore_errors=True)
                install(folder)
                (folder / "ready").touch()
    return folder


def _install(
    folder: Path, requirements: Sequence[str], other_pythons: pythons.Versions | None, where: Where | None
) -> None:
    from uv import find_uv_bin

    uv = find_uv_bin()
    names = " ".join(requirements[:_MOST_NAMED])
    if len(requirements) > _MOST_NAMED:
        names += f" and {len(requirements) - _MOST_NAMED} more"
    log.say(f"Installing {names} (once, into {folder})")
    python = pythons.find(uv, other_pythons, folder.with_name("python")) if other_pythons else sys.executable
    if python is None:
        raise BadInput(
            f"{requirements[0]} needs Python {other_pythons}. This machine has none, and uv could not download one",
            where,
            f"Install Python {other_pythons} and put it on PATH. dagship itself can stay on its own Python.",
        )
    for arguments in (
        # A CI cache may be restored at another path.
        ["venv", "--quiet", "--relocatable", "--python", str(python), str(folder)],
        ["pip", "install", "--quiet", "--python", str(folder), "--", *requirements],
    ):
        done = process.stream([uv, *arguments], folder.parent)
        if done.code:
            kind: type[DagshipError] = BadInput if "No solution found" in done.output else ServiceFailed
            raise kind(f"cannot install {names}", where, "uv's reason is above.")
    # This note of where a package came from can hold the token that its address had.
    for origin in folder.glob("lib/*/site-packages/*.dist-info/direct_url.json"):
        origin.unlink()
