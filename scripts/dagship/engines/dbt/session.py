"""Several dbt commands in one process, which imports dbt once and parses the project once."""

import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dagship.engines import process
from dagship.engines.dbt import program

_DRIVER = Path(__file__).with_name("session_driver.py.in")
# The driver ends each command's output with this and the exit code.
_END = "\0dagship exit "


class Session:
    """A dbt whose Python is unknown gets a process for each command."""

    def __init__(self, dbt: str, cwd: Path, env: Mapping[str, str]) -> None:
        self._dbt, self._cwd, self._env = dbt, cwd, env
        self._child: subprocess.Popen[str] | None = None
        # The command that has begun, until all its output is read.
        self._command: list[str] = []

    def begin(self, arguments: Sequence[str], *, may_reuse: bool) -> None:
        """With `may_reuse`, the command gets the manifest of an earlier `parse` that no build has changed."""
        if self._command or (self._child and self._child.poll() is not None):
            self.close()
        self._command = [self._dbt, *arguments]
        if (python := program.python_of(self._dbt)) is None:
            self._child = process.start(self._command, self._cwd, self._env)
            return
        driver = [python, "-c", _DRIVER.read_text(encoding="utf-8"), _END.lstrip("\0")]
        self._child = self._child or process.start(driver, self._cwd, self._env, subprocess.PIPE)
        # Why a driver has ended is in its output.
        with suppress(BrokenPipeError):
            print(json.dumps([arguments, may_reuse]), file=self._child.stdin, flush=True)

    def finish(self, *, quiet: bool, keep_all: bool) -> process.Finished:
        child, codes = self._child, []
        assert child

        def lines() -> Iterator[str]:
            for line in child.stdout or ():
                text, end, code = line.partition(_END)
                yield text
                if end:
                    codes.append(int(code))
                    return

        with process.timed(self._command):
            output = process.follow(lines(), quiet=quiet, keep_all=keep_all)
        self._command = []
        if not codes:
            self.close()
        return process.Finished(codes[0] if codes else child.returncode, output)

    def close(self) -> None:
        """A command that is still running is stopped."""
        child, self._child = self._child, None
        if child and self._command:
            process.stop(child)
        elif child:
            child.communicate()
        self._command = []
