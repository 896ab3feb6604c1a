"""Running stages: errors become messages and exit codes here, and nowhere else."""

import gc
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from dagship import log
from dagship.cli import output
from dagship.errors import BadInput, DagshipError, Problem, Where
from dagship.forge import login

if TYPE_CHECKING:
    from dagship.engines.report import Report
    from dagship.stages.pipeline import Step
    from dagship.stages.project import Outcome, Project

_INTERRUPTED = 130
# Stages in which an outside program prints much.
_NOISY = ("compile", "test", "dry-run", "image", "run", "teardown")


@contextmanager
def session(project_dir: Path) -> Iterator[None]:
    output.start(project_dir)
    # A run is short and builds large graphs without cycles: frequent collections would only cost time.
    gc.set_threshold(200_000)
    # A cancelled job gets SIGTERM, and should release its lock as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with login.signed_in():
            yield
    except DagshipError as error:
        output.problems(error.problems)
        raise typer.Exit(error.exit_code) from None
    except KeyboardInterrupt:
        output.problems([Problem("stopped")])
        raise typer.Exit(_INTERRUPTED) from None
    except OSError as error:
        if not error.filename:
            raise
        output.problems([Problem(error.strerror or "cannot be used", Where(Path(error.filename), 0))])
        raise typer.Exit(BadInput.exit_code) from None


def announce(name: str, outcome: "Outcome") -> None:
    log.say(f"{name}: {'skipped, ' * outcome.is_skipped}{outcome.detail}")


def attempt(name: str, project_dir: Path, env: str, run: "Callable[[], Outcome]") -> "Outcome":
    """Run one stage in a folded part of the log, and leave its report."""
    from dagship.forge import job, logs

    current = job.current()

    def record(status: str, detail: str, report: "Report | None", problems: list[Problem]) -> None:
        if report or current.forge:
            from dagship.stages import records

            records.write(project_dir, env, name, status, detail, report, problems)

    try:
        with logs.folded(current, f"dagship {name}") if name in _NOISY else nullcontext():
            outcome = run()
    except DagshipError as error:
        record("failed", error.problems[0].message.partition("\n")[0], getattr(error, "report", None), error.problems)
        raise
    record("skipped" if outcome.is_skipped else "passed", outcome.detail, outcome.report, [])
    announce(name, outcome)
    return outcome


def stage(name: str, project_dir: Path, env: str, run: "Callable[[Project], Outcome]") -> None:
    from dagship.stages.project import Project

    with session(project_dir):
        attempt(name, project_dir, env, lambda: run(Project.open(project_dir, env)))


def pipeline(project_dir: Path, env: str, steps: "list[Step]") -> None:
    rows: list[tuple[str, str, str, str]] = []
    started: set[str | None] = set()
    failure: tuple[str, DagshipError] | None = None
    begun = time.perf_counter()
    for step in steps:
        if failure and step.cleans_up_after not in started:
            rows.append((step.name, "skipped", "", f"{failure[0]} failed"))
            continue
        started.add(step.name)
        start = time.perf_counter()
        log.say(f"\n== {step.name}")
        try:
            outcome = attempt(step.name, project_dir, env, step.run)
            result, detail = "skipped" if outcome.is_skipped else "passed", outcome.detail
        except DagshipError as error:
            output.problems(error.problems)
            failure = failure or (step.name, error)
            result, detail = "failed", error.problems[0].message.partition("\n")[0]
        rows.append((step.name, result, f"{time.perf_counter() - start:.1f} s", detail))
    output.table([*rows, ("total", "failed" if failure else "passed", f"{time.perf_counter() - begun:.1f} s", "")])
    if failure:
        raise typer.Exit(failure[1].exit_code)
