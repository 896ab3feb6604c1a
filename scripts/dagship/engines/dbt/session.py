"""Several dbt commands in one process, which imports dbt once and parses the project once."""

import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from dagship.engines import process
from dagship.engines.dbt import program

_DRIVER = Path(__file__).with_name("session_driver.py.in")
# The driver ends each command's output with this and the exit code.
_END = "\0dagship exit "


class Session(ExitStack):
    """A dbt whose Python is unknown gets a process for each command."""

    def __init__(self, dbt: str, cwd: Path, env: Mapping[str, str]) -> None:
        super().__init__()
        self._dbt, self._cwd, self._env = dbt, cwd, env
        self._child: subprocess.Popen[str] | None = None

    def run(self, arguments: Sequence[str], *, may_reuse: bool, quiet: bool, keep_all: bool) -> process.Finished:
        """With `may_reuse`, the command gets the manifest of an earlier `parse` that no build has changed."""
        argv = [self._dbt, *arguments]
        if (python := program.python_of(self._dbt)) is None:
            return process.stream(argv, self._cwd, self._env, quiet=quiet, keep_all=keep_all)
        if self._child is None or self._child.poll() is not None:
            driver = [python, "-c", _DRIVER.read_text(encoding="utf-8"), _END.lstrip("\0")]
            self._child = self.enter_context(process.started(driver, self._cwd, self._env, subprocess.PIPE))
        child, codes = self._child, []

        def lines() -> Iterator[str]:
            for line in child.stdout or ():
                text, end, code = line.partition(_END)
                yield text
                if end:
                    codes.append(int(code))
                    return

        with process.timed(argv), ExitStack() as on_failure:
            # An interrupted command ends the process, so that a clean-up after it starts a new one.
            on_failure.push(self)
            print(json.dumps([arguments, may_reuse]), file=child.stdin, flush=True)
            output = process.follow(lines(), quiet=quiet, keep_all=keep_all)
            on_failure.pop_all()
        return process.Finished(codes[0] if codes else child.wait() or 1, output)
