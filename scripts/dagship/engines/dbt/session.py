"""Several dbt commands in one process, which imports dbt once and parses the project once."""

import json
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dagship.engines.dbt import events, failures, flags, program
from dagship.engines.dbt.events import Answer
from dagship.engines.dbt.session_questions import Questions
from dagship.engines.guard import tokens
from dagship.engines.guard.judge import CATALOG_QUERIES, Guard
from dagship.system import process

_DRIVER = Path(__file__).with_name("session_driver.py.in")
_GUARD = Path(__file__).with_name("session_guard.py.in")
_MOVES = Path(__file__).with_name("session_moves.py.in")
# The driver ends each command's output with this, and then the exit code and the events as JSON.
_END = "\0dagship exit "
_EVENTS_IN_LOG = {"LOG_FORMAT_FILE": "json", "LOG_LEVEL_FILE": "info", "LOG_FILE_MAX_BYTES": "0"}


class Session:
    """A dbt whose Python is unknown gets a process for each command, and its events are read from `log_file`."""

    def __init__(self, dbt: str, cwd: Path, log_file: Path, warehouse: str) -> None:
        self._dbt = dbt
        self._cwd = cwd
        self._log_file = log_file
        self._python = program.python_of(dbt)
        self.can_guard = self._python is not None and warehouse in tokens.WAREHOUSES
        self.questions = Questions(warehouse)
        self._catalog_query = CATALOG_QUERIES.get(warehouse)
        self._child: subprocess.Popen[str] | None = None
        # This holds the command that has begun, until all its output is read.
        self._command: list[str] = []

    def begin(
        self,
        arguments: Sequence[str],
        env: Mapping[str, str],
        *,
        may_reuse: bool,
        guard: Guard | None = None,
        moved_into: str | None = None,
    ) -> None:
        """With `may_reuse`, the command gets the manifest of an earlier `parse` that no build has changed.

        `moved_into` names a review into which every node is moved. A dbt whose Python is unknown moves none.
        """
        if self._command or (self._child and self._child.poll() is not None):
            self.close()
        self._command = [self._dbt, *arguments]
        self.questions.begin(guard or Guard())
        if self._python is None:
            self._log_file.unlink(missing_ok=True)
            self._child = self._start(self._command, flags.applied(env, _EVENTS_IN_LOG, self._cwd), subprocess.DEVNULL)
            return
        if self._child is None:
            self._child = self._start_driver(self._python, env)
        is_guarded = guard is not None and self.can_guard
        # session_driver.py.in unpacks these in the same order.
        command = [arguments, dict(env), may_reuse, events.WANTED, is_guarded, self._catalog_query, moved_into]
        # If the driver has ended, `finish` reads the reason from its output.
        with suppress(BrokenPipeError):
            print(json.dumps(command), file=self._child.stdin, flush=True)

    def _start_driver(self, python: str, env: Mapping[str, str]) -> "subprocess.Popen[str]":
        ours, theirs = socket.socketpair()
        threading.Thread(target=self.questions.serve, args=(ours,), daemon=True).start()
        driver, guard, moves = (path.read_text(encoding="utf-8") for path in (_DRIVER, _GUARD, _MOVES))
        with theirs:
            argv = [python, "-c", driver, _END.lstrip("\0"), str(theirs.fileno()), guard, moves]
            return self._start(argv, env, subprocess.PIPE, theirs.fileno())

    def _start(
        self, argv: Sequence[str], env: Mapping[str, str], stdin: int, *pass_fds: int
    ) -> "subprocess.Popen[str]":
        try:
            return process.start(argv, self._cwd, env, stdin, pass_fds)
        except OSError as error:
            raise failures.cannot_start(f"{self._dbt} or its Python cannot be run ({error.strerror})") from None

    def finish(self, *, quiet: bool) -> Answer:
        child = self._child
        assert child
        endings = []

        def lines() -> Iterator[str]:
            for line in child.stdout or ():
                text, end, ending = line.partition(_END)
                yield text
                if end:
                    endings.append(json.loads(ending))
                    return

        with process.timed(self._command):
            output = process.follow(lines(), quiet=quiet, keep_all=False)
        self._command = []
        if endings:
            return Answer(endings[0]["code"], output, endings[0]["events"])
        self.close()
        if self._python:
            # The driver ended before it could report the command's events.
            return Answer(child.returncode, output, [])
        return Answer(child.returncode, output, events.from_log(self._log_file))

    def close(self) -> None:
        """A command that is still running is stopped."""
        child = self._child
        self._child = None
        if child and self._command:
            process.stop(child)
        elif child:
            child.communicate()
        self._command = []
