"""Each stage's record in build/<env>/reports/."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from dagship import files, log, secrets
from dagship.delivery import git
from dagship.errors import Problem, Where
from dagship.forge import job, logs, reports
from dagship.forge.reports import Finding, StageRecord
from dagship.results import Report, Result
from dagship.secrets import quoting


def write(
    root: Path, env: str, stage: str, status: str, detail: str, report: Report | None, problems: Sequence[Problem]
) -> None:
    """It takes no settings, because it also records that they could not be read."""
    current = job.current()
    root = root.resolve()
    top = git.top(root)
    masked_problems = [quoting.masked(problem) for problem in problems]
    if problems and problems[0].message.startswith(detail):
        # The detail is then the start of that message, which is masked as a whole.
        detail = masked_problems[0].message.partition("\n")[0]
    if report:
        findings = [_of_result(result, top) for result in report.results]
    else:
        findings = [_of_problem(problem, stage, top) for problem in masked_problems]
    unmasked = StageRecord(stage, status, quoting.message(detail), findings=findings)
    if report:
        unmasked = msgspec.structs.replace(
            unmasked, reasons=report.reasons, parents=report.parents, downstream=report.downstream
        )
    # Every report and the comment are made from this record, so all of its text is masked before any is encoded.
    fields = secrets.mask_values(msgspec.to_builtins(unmasked)) | {"commit": current.commit}
    record = msgspec.convert(fields, StageRecord)

    folder = root / "build" / env / "reports"
    # A link, or an environment called "..", must not lead these files out of build/.
    if root.is_dir() and folder.resolve().is_relative_to(root / "build"):
        files.write(folder / f"{stage}.json", msgspec.json.encode(record))
        files.write(folder / f"{stage}.junit.xml", reports.junit(record))
        files.write(folder / f"{stage}.quality.json", reports.code_quality(record))
    if current.forge == "github":
        for finding in record.failures:
            log.say(logs.annotation(f"{finding.name}: {finding.message}", finding.file, finding.line))


def _of_result(result: Result, top: Path) -> Finding:
    file, line = _place(result.where, top)
    return Finding(
        name=result.name,
        status=result.status,
        message=quoting.message(result.message),
        file=file,
        line=line,
        seconds=result.seconds,
        bytes=result.bytes,
        dollars=result.dollars,
    )


def _of_problem(problem: Problem, stage: str, top: Path) -> Finding:
    file, line = _place(problem.where, top)
    return Finding(
        name=stage, status="failed", message=f"{problem.message}. {problem.fix}".strip(), file=file, line=line
    )


def _place(where: Where | None, top: Path) -> tuple[str, int]:
    """A forge can only link to a file inside the repository, whose folder is `top`."""
    if where and where.path.is_relative_to(top):
        return str(where.path.relative_to(top)), where.line
    return "", 0
