"""Each stage's record in build/<env>/reports/."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from dagship import files, log, secrets
from dagship.delivery import git
from dagship.engines.report import Report
from dagship.errors import Problem, Where
from dagship.forge import job, logs, reports
from dagship.forge.reports import Finding, StageRecord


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
            secrets.mask(item.message),
            *place(item.where),
            item.seconds,
            item.bytes,
            item.dollars,
        )
        for item in (report.results if report else ())
    ]
    if not report:
        findings = [
            Finding(stage, "failed", secrets.mask(f"{problem.message}. {problem.fix}".strip()), *place(problem.where))
            for problem in problems
        ]
    reasons, parents = (report.reasons, report.parents) if report else ({}, {})
    found = StageRecord(stage, status, secrets.mask(detail), current.commit, findings, reasons, parents)
    folder = root / "build" / env / "reports"
    if root.is_dir() and folder.resolve().is_relative_to(root / "build"):
        files.write(folder / f"{stage}.json", msgspec.json.encode(found))
        files.write(folder / f"{stage}.junit.xml", reports.junit(found))
        files.write(folder / f"{stage}.quality.json", reports.code_quality(found))
    for finding in found.failures if current.forge == "github" else ():
        log.say(logs.annotation(f"{finding.name}: {finding.message}", finding.file, finding.line))
