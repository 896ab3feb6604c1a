"""Which Python an installation of dbt or Airflow runs on."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dagship.system import process

# The first release of each package that runs on a Python 3.x, by x. Installers cannot work this out: dbt declares no
# upper limit, and uv ignores the one that Airflow declares.
_FIRST_RELEASE_ON = {
    "dbt-core": {10: (0, 0), 11: (1, 4), 12: (1, 7), 13: (1, 10), 14: (1, 12)},
    "apache-airflow": {10: (0, 0), 11: (2, 7), 12: (2, 9), 13: (3, 1), 14: (3, 2)},
}
_PINNED = re.compile(r"(?P<package>[\w-]+)(?:\[.*\])?\s*==\s*(?P<major>\d+)(?:\.(?P<minor>\d+))?")
# The oldest Python that the current adapters and providers install on.
_OLDEST = 11


@dataclass(frozen=True)
class Versions:
    """Python 3.`oldest` to 3.`newest`."""

    oldest: int
    newest: int

    def __str__(self) -> str:
        return f"3.{self.newest}" if self.oldest == self.newest else f"3.{self.oldest} to 3.{self.newest}"

    @property
    def request(self) -> str:
        """As uv's `--python` takes it."""
        return f"cpython>=3.{self.oldest},<3.{self.newest + 1}"


def instead_of_own(requirements: Sequence[str]) -> Versions | None:
    """The Pythons that `requirements` run on, or None if the one that runs dagship is among them."""
    own = sys.version_info.minor
    newest = own
    for requirement in requirements:
        pinned = _PINNED.match(requirement)
        if pinned and (first_releases := _FIRST_RELEASE_ON.get(pinned["package"].lower())):
            # `2.*` installs the last release of version 2.
            release = int(pinned["major"]), int(pinned["minor"] or sys.maxsize)
            supported = [python for python, first in first_releases.items() if first <= release]
            newest = min(newest, max(supported))
    if newest == own:
        return None
    return Versions(oldest=min(_OLDEST, newest), newest=newest)


def find(uv: str, versions: Versions, downloads: Path) -> Path | None:
    """A Python on this machine, else one that uv has fetched into `downloads`."""
    search = [uv, "python", "find", "--system", "--no-project", versions.request]
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), *map(str, _folders_off_the_path())])
    answer = process.capture(search, downloads.parent, os.environ | {"PATH": path})
    if answer.code:
        env = os.environ | {"UV_PYTHON_INSTALL_DIR": str(downloads)}
        process.stream([uv, "python", "install", "--quiet", "--no-bin", versions.request], downloads.parent, env)
        answer = process.capture(search, downloads.parent, env)
    if answer.code:
        return None
    # The link is followed, because /usr/bin/python3 leads to another version after the system's next upgrade.
    return Path(answer.output.strip()).resolve()


def _folders_off_the_path() -> list[Path]:
    """Where pyenv and GitHub's runners keep the versions that are not selected."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    folders = sorted(pyenv.glob("versions/3.*/bin"), reverse=True)
    if tool_cache := os.environ.get("RUNNER_TOOL_CACHE"):
        folders += sorted(Path(tool_cache).glob("Python/3.*/*/bin"), reverse=True)
    return folders
