"""Starting an outside program, with its output shown as it comes and secrets masked."""

import shutil
import signal
import subprocess
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dagship import log
from dagship.errors import BadInput
from dagship.secrets import quoting

_KEPT_LINES = 2000
_SECONDS_TO_STOP = 30
# The `timeout` command exits with this code too.
_TIMED_OUT = 124


class Finished(NamedTuple):
    """The result of a program. Secrets are not masked in its texts, since names are read from them."""

    code: int
    output: str
    errors: str = ""


def require(program: str, fix: str) -> str:
    """The program's absolute path. `fix` is shown if it is not installed."""
    if path := shutil.which(program):
        return str(Path(path).absolute())
    raise BadInput(f"{program} is not on PATH", fix=fix)


def start(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str] | None,
    stdin: int = subprocess.DEVNULL,
    pass_fds: Sequence[int] = (),
) -> "subprocess.Popen[str]":
    """Start a program whose output and errors share one pipe."""
    return subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        stdin=stdin,
        pass_fds=pass_fds,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )


def stop(child: "subprocess.Popen[str]") -> None:
    """On SIGINT dbt and Dataform cancel their queries. SIGTERM would end dbt and leave them running."""
    with child:
        child.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=_SECONDS_TO_STOP)
        child.kill()


def follow(lines: Iterable[str], *, quiet: bool, keep_all: bool) -> str:
    """Show the lines as they come, and return the last of them."""
    tail: deque[str] = deque(maxlen=None if keep_all else _KEPT_LINES)
    for line in lines:
        tail.append(line)
        if not quiet:
            print(quoting.message(line), end="", flush=True)
    return "".join(tail)


def stream(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str] | None = None, *, quiet: bool = False, keep_all: bool = False
) -> Finished:
    """Run to the end. The result holds output and errors together."""
    with timed(argv), start(argv, cwd, env) as child:
        try:
            output = follow(child.stdout or (), quiet=quiet, keep_all=keep_all)
        except BaseException:
            stop(child)
            raise
    return Finished(child.returncode, output)


def capture(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str] | None = None,
    *,
    timeout: float | None = None,
    stdin: str = "",
) -> Finished:
    """Run to the end in silence. The result holds output and errors apart."""
    try:
        with timed(argv):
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
        return Finished(_TIMED_OUT, "", f"no answer in {timeout:.0f} s")
    return Finished(done.returncode, done.stdout, done.stderr)


@contextmanager
def timed(argv: Sequence[str]) -> Iterator[None]:
    """Log how long a program ran, under its name and its first argument that looks like a subcommand."""
    begun = time.perf_counter()
    yield
    verb = next((word for word in argv[1:] if word[:1].isalpha() and " " not in word), "")
    log.logger.debug("ran %s in %.2f s", f"{Path(argv[0]).name} {verb}".strip(), time.perf_counter() - begun)
