"""Each stage's record in build/<env>/reports/."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from dagship import files, log, secrets
from dagship.delivery import git
from dagship.errors import Problem, Where
from dagship.forge import job, logs, reports
from dagship.forge.reports import Finding, StageRecord
from dagship.results import Report
from dagship.secrets import quoting


def write(
    root: Path, env: str, stage: str, status: str, detail: str, report: Report | None, problems: Sequence[Problem]
) -> None:
    """It takes no settings, because it also records that they could not be read."""
    current, root = job.current(), root.resolve()
    top = git.top(root)

    def place(where: Where | None) -> tuple[str, int]:
        return (str(where.path.relative_to(top)), where.line) if where and where.path.is_relative_to(top) else ("", 0)

    findings = [
        Finding(
            item.name,
            item.status,
            quoting.message(item.message),
            *place(item.where),
            item.seconds,
            item.bytes,
            item.dollars,
        )
        for item in (report.results if report else ())
    ]
    masked = [quoting.masked(problem) for problem in problems]
    if not report:
        findings = [
            Finding(stage, "failed", f"{problem.message}. {problem.fix}".strip(), *place(problem.where))
            for problem in masked
        ]
    if problems and problems[0].message.startswith(detail):
        # The detail is then the start of that message, which is masked as a whole.
        detail = masked[0].message.partition("\n")[0]
    reasons, parents = (report.reasons, report.parents) if report else ({}, {})
    unmasked = StageRecord(stage, status, quoting.message(detail), None, findings, reasons, parents)
    # Every report and the comment are made from this record, so all of its text is masked before any is encoded.
    fields = secrets.mask_values(msgspec.to_builtins(unmasked)) | {"commit": current.commit}
    found = msgspec.convert(fields, StageRecord)
    folder = root / "build" / env / "reports"
    if root.is_dir() and folder.resolve().is_relative_to(root / "build"):
        files.write(folder / f"{stage}.json", msgspec.json.encode(found))
        files.write(folder / f"{stage}.junit.xml", reports.junit(found))
        files.write(folder / f"{stage}.quality.json", reports.code_quality(found))
    for finding in found.failures if current.forge == "github" else ():
        log.say(logs.annotation(f"{finding.name}: {finding.message}", finding.file, finding.line))
