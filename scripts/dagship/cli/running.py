"""Running stages: errors become messages and exit codes here, and nowhere else."""

import gc
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from dagship import files, log
from dagship.cli import output
from dagship.errors import BadInput, DagshipError, Problem, Where
from dagship.forge import login

if TYPE_CHECKING:
    from dagship.project import Project
    from dagship.results import Report
    from dagship.stages.outcome import Outcome
    from dagship.stages.pipeline import Step

_INTERRUPTED = 130
# In these stages an outside program prints much, so the forge is told to fold their logs.
_NOISY = ("compile", "test", "dry-run", "image", "run", "teardown")


@contextmanager
def session(project_dir: Path) -> Iterator[None]:
    output.start(project_dir)
    # A run is short and builds large graphs without cycles: frequent collections would only cost time.
    gc.set_threshold(200_000)
    # A cancelled job gets SIGTERM, and should release its lock as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _file_errors(), login.signed_in():
            yield
    except DagshipError as error:
        output.problems(error.problems)
        raise typer.Exit(error.exit_code) from None
    except KeyboardInterrupt:
        output.problems([Problem("stopped")])
        raise typer.Exit(_INTERRUPTED) from None


@contextmanager
def _file_errors() -> Iterator[None]:
    """A full disk or a file that may not be read is an error like any other, and has no traceback."""
    try:
        yield
    except OSError as error:
        where = Where(Path(str(error.filename)), 0) if error.filename else None
        raise BadInput(error.strerror or str(error), where) from None


def announce(name: str, outcome: "Outcome") -> None:
    if outcome.is_skipped:
        log.say(f"{name}: skipped, {outcome.detail}")
    else:
        log.say(f"{name}: {outcome.detail}")


def attempt(name: str, project_dir: Path, env: str, run: "Callable[[], Outcome]") -> "Outcome":
    """Run one stage in a folded part of the log, and leave its report."""
    try:
        with _file_errors(), _log_section(name):
            outcome = run()
    except DagshipError as error:
        report = getattr(error, "report", None)
        _record(
            project_dir, env, name, status="failed", detail=_headline(error), report=report, problems=error.problems
        )
        raise
    finally:
        _keep_out_of_git(project_dir, env)
    _record(project_dir, env, name, status=outcome.status, detail=outcome.detail, report=outcome.report)
    announce(name, outcome)
    return outcome


def _log_section(name: str) -> AbstractContextManager[None]:
    from dagship.forge import job, logs

    if name in _NOISY:
        return logs.folded(job.current(), f"dagship {name}")
    return nullcontext()


def _headline(error: DagshipError) -> str:
    return error.problems[0].message.partition("\n")[0]


def _keep_out_of_git(project_dir: Path, env: str) -> None:
    """A project need not list build/ in a .gitignore of its own."""
    output = project_dir.resolve() / "build"
    folder = output / env
    # A link, or a name such as "..", must not lead this file out of build/.
    if folder.is_dir() and folder.resolve().parent == output and not (folder / ".gitignore").exists():
        # A full disk has failed the stage already, and that is the error to show.
        with suppress(OSError):
            files.write(folder / ".gitignore", "*\n")


def _record(
    project_dir: Path,
    env: str,
    name: str,
    *,
    status: str,
    detail: str,
    report: "Report | None" = None,
    problems: Sequence[Problem] = (),
) -> None:
    """Outside a pipeline, only the checks of nodes leave a record. So do their errors, or an old pass would stay."""
    from dagship.forge import job

    if report or name in ("test", "dry-run") or job.current().forge:
        from dagship.project import records

        records.write(project_dir, env, name, status, detail, report, problems)


def stage(name: str, project_dir: Path, env: str, run: "Callable[[Project], Outcome]") -> None:
    from dagship.project import Project

    with session(project_dir):
        attempt(name, project_dir, env, lambda: run(Project.open(project_dir, env)))


def pipeline(project_dir: Path, env: str, steps: "list[Step]") -> None:
    """Run each step that no failure holds back, show a table of them all, and exit with the first error's code."""
    rows: list[tuple[str, str, str, str]] = []
    errors: list[DagshipError] = []
    # For each step that failed or was held back, the step that failed.
    causes: dict[str, str] = {}
    begun = time.perf_counter()
    for step in steps:
        in_the_way = [cause for name, cause in causes.items() if step.needs is None or name in step.needs]
        reason = step.why_not
        if in_the_way:
            causes[step.name] = in_the_way[0]
            reason = f"{in_the_way[0]} failed"
        if reason:
            _record(project_dir, env, step.name, status="missing", detail=f"did not run: {reason}")
            rows.append((step.name, "skipped", "", reason))
            continue
        start = time.perf_counter()
        log.say(f"\n== {step.name}")
        try:
            outcome = attempt(step.name, project_dir, env, step.run)
            result, detail = outcome.status, outcome.detail
        except DagshipError as error:
            output.problems(error.problems)
            errors.append(error)
            causes[step.name] = step.name
            result, detail = "failed", _headline(error)
        rows.append((step.name, result, f"{time.perf_counter() - start:.1f} s", detail))
    rows.append(("total", "failed" if errors else "passed", f"{time.perf_counter() - begun:.1f} s", ""))
    output.table(rows)
    if errors:
        raise typer.Exit(errors[0].exit_code)
