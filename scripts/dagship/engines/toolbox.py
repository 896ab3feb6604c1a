"""Python environments for dbt and Airflow, installed once by uv and kept in the user's cache."""

import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from dagship import files, log
from dagship.engines import process
from dagship.errors import BadInput, DagshipError, ServiceFailed, Where


def pin(package: str, version: str) -> str:
    """`1.11` means the newest 1.11.x."""
    return f"{package}=={version}" + ("" if version.count(".") >= 2 else ".*")


def environment(name: str, requirements: Sequence[str], where: Where | None = None) -> Path:
    """The `bin` folder of an environment that has `requirements`."""
    key = f"{name}-{files.fingerprint(sorted(requirements), sys.version, sys.base_prefix)[:12]}"
    return once(key, lambda folder: _install(folder, requirements, where)) / "bin"


def once(name: str, install: Callable[[Path], None]) -> Path:
    """A folder of the cache that `install` has filled, whole, even if several processes ask at once."""
    # Installed scripts name their folder, and must outlive a link that led to it.
    folder = (files.cache_dir() / "tools").resolve() / name
    if not (folder / "ready").exists():
        from filelock import FileLock

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not (folder / "ready").exists():
                shutil.rmtree(folder, ignore_errors=True)
                install(folder)
                (folder / "ready").touch()
    return folder


def _install(folder: Path, requirements: Sequence[str], where: Where | None) -> None:
    from uv import find_uv_bin

    log.say(f"Installing {' '.join(requirements)} (once, into {folder})")
    for arguments in (
        ["venv", "--quiet", "--python", sys.executable, str(folder)],
        ["pip", "install", "--quiet", "--python", str(folder), "--", *requirements],
    ):
        done = process.stream([find_uv_bin(), *arguments], folder.parent)
        if done.code:
            kind: type[DagshipError] = BadInput if "No solution found" in done.output else ServiceFailed
            raise kind(f"cannot install {' '.join(requirements)}", where, "uv's reason is above.")
