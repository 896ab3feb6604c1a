"""Starting an outside program, with its output shown as it comes and secrets masked."""

import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dagship import log, secrets
from dagship.errors import BadInput

_KEPT_LINES = 2000


class Finished(NamedTuple):
    code: int
    output: str
    errors: str = ""


def require(program: str, fix: str) -> str:
    if found := shutil.which(program):
        return str(Path(found).absolute())
    raise BadInput(f"{program} is not on PATH", fix=fix)


def stream(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str] | None = None, *, quiet: bool = False, keep_all: bool = False
) -> Finished:
    """Run to the end. The result holds the last lines of output and errors together."""
    started = time.perf_counter()
    tail: deque[str] = deque(maxlen=None if keep_all else _KEPT_LINES)
    with subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as child:
        assert child.stdout
        try:
            for line in child.stdout:
                tail.append(secrets.mask(line))
                if not quiet:
                    sys.stdout.write(tail[-1])
                    sys.stdout.flush()
        except BaseException:
            # The engine cancels its queries when told to stop, so it gets time to.
            child.terminate()
            child.communicate()
            raise
    _account(argv, started)
    return Finished(child.returncode, "".join(tail))


def capture(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str] | None = None,
    *,
    timeout: float | None = None,
    stdin: str = "",
) -> Finished:
    """Run to the end in silence. The result holds all output, unmasked, and errors apart."""
    started = time.perf_counter()
    try:
        done = subprocess.run(
            argv,
            cwd=cwd,
            env=env,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Finished(124, "", f"no answer in {timeout:.0f} s")
    _account(argv, started)
    return Finished(done.returncode, done.stdout, secrets.mask(done.stderr))


def _account(argv: Sequence[str], started: float) -> None:
    verb = next((word for word in argv[1:] if word[:1].isalpha() and " " not in word), "")
    log.logger.debug("ran %s %s in %.2f s", Path(argv[0]).name, verb, time.perf_counter() - started)
