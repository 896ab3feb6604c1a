"""One comment from the stages' records."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from dagship import files, log
from dagship.delivery import git
from dagship.delivery.images import kaniko
from dagship.errors import ServiceFailed
from dagship.forge import comment, job, reports
from dagship.forge.reports import StageRecord
from dagship.stages.outcome import Outcome

STAGES = ("validate", "compile", "test", "dry-run", "image", "verify", "plan")
# The template's kaniko job either comes after this job, or is over.
KanikoJob = Literal["next", "ended"]


class _PlanVerdict(msgspec.Struct, frozen=True):
    """The fields of plan.json that bear on the comment's verdict. `delivery.releases.plan.Plan` has them all."""

    refusals: list[str] = []
    missing_commit: str | None = None


def run(root: Path, env: str, failed: Sequence[str] = (), kaniko_job: KanikoJob | None = None) -> Outcome:
    """`failed` names stages whose job failed after dagship's part of it."""
    from dagship.forge import notes

    current = job.current()
    root = root.resolve()
    build = root / "build" / env
    records = _gather(build, current.commit)
    for stage in failed:
        if stage in records and records[stage].status != "failed":
            records[stage] = StageRecord(stage, "failed", "see its job's log")
    if records["image"].status == "passed" and kaniko.is_waiting(build / "image"):
        records["image"] = _unbuilt_image(list(records.values()), kaniko_job)
    plan, verdict = _read_plan(build, records["plan"])
    # The project is named by its folder, which is known even when the project cannot be read.
    name = "/".join(root.relative_to(git.top(root)).parts) or "the project"
    body = comment.render(
        name,
        env,
        current.commit,
        list(records.values()),
        plan,
        is_refused=bool(verdict.refusals),
        missing_commit=verdict.missing_commit,
    )
    files.write(build / "reports" / "comment.md", body)
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    # A summary cannot be edited by a later step, so it gets only the last word.
    if summary and kaniko_job != "next":
        with open(summary, "a", encoding="utf-8") as file:
            file.write(body)
    elsewhere = "the job's summary" if summary else f"build/{env}/reports/comment.md"
    thread = notes.thread(current)
    if thread is None:
        return Outcome(f"no merge request or no token, so it is in {elsewhere}")
    try:
        thread.put(comment.marker(name, env), body)
    except ServiceFailed as error:
        log.warn(str(error))
        return Outcome(f"the comment could not be posted, so it is in {elsewhere}")
    return Outcome("the comment is up to date")


def for_commit(root: Path, env: str) -> Outcome:
    """A commit has no merge request to comment on, so only the forge's own reports are written."""
    _gather(root.resolve() / "build" / env, job.current().commit)
    return Outcome(f"it is in build/{env}/reports")


def _gather(build: Path, commit: str | None) -> dict[str, StageRecord]:
    """This commit's records. They also become one code-quality report, since GitLab takes only one from a job."""
    records = {}
    # Most branches need no merge, and then there is nothing to say of it.
    merge = _read(build, "merge", commit)
    if merge and merge.status == "passed":
        records["merge"] = merge
    for stage in STAGES:
        records[stage] = _read(build, stage, commit) or StageRecord(stage, "missing", "did not run")
    files.write(build / "reports" / "quality.json", reports.code_quality(*records.values()))
    return records


def _read(build: Path, stage: str, commit: str | None) -> StageRecord | None:
    path = build / "reports" / f"{stage}.json"
    if not path.is_file():
        return None
    record = msgspec.json.decode(path.read_bytes(), type=StageRecord)
    return record if record.commit == commit else None


def _read_plan(build: Path, record: StageRecord) -> tuple[str, _PlanVerdict]:
    """The plan as Markdown, and its verdict. If the stage did not run, the files may be those of another commit."""
    if record.status == "missing" or not (build / "plan.md").is_file():
        return "", _PlanVerdict()
    return files.read_text(build / "plan.md"), msgspec.convert(files.read_json(build / "plan.json"), _PlanVerdict)


def _unbuilt_image(records: Sequence[StageRecord], kaniko_job: KanikoJob | None) -> StageRecord:
    """Preparing the context is only the first half of the stage."""
    if kaniko_job is None:
        return StageRecord("image", "missing", "prepared, but kaniko has not built it")
    if any(record.status == "failed" for record in records):
        return StageRecord("image", "missing", "not built, because a check failed")
    if kaniko_job == "next":
        return StageRecord("image", "running", "kaniko is building it")
    return StageRecord("image", "failed", "kaniko did not build it; see its log")
