"""One comment from the stages' records."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from dagship import files, log
from dagship.delivery import git
from dagship.errors import ServiceFailed
from dagship.forge import comment, job
from dagship.forge.reports import StageRecord
from dagship.stages.project import Outcome

STAGES = ("validate", "compile", "test", "dry-run", "image", "verify", "plan")


def run(root: Path, env: str, failed: Sequence[str]) -> Outcome:
    """`failed` names stages whose job failed after dagship's part of it, such as kaniko's build."""
    from dagship.forge import notes

    current, root = job.current(), root.resolve()
    build = root / "build" / env
    records = []
    for stage in STAGES:
        path = build / "reports" / f"{stage}.json"
        found = msgspec.json.decode(path.read_bytes(), type=StageRecord) if path.is_file() else None
        if stage in failed and not (found and found.status == "failed"):
            found = StageRecord(stage, "failed", "see its job's log", current.commit)
        records.append(
            found if found and found.commit == current.commit else StageRecord(stage, "missing", "did not run")
        )
    plan = (
        (build / "plan.md").read_text(encoding="utf-8")
        if records[-1].status == "passed" and (build / "plan.md").is_file()
        else ""
    )
    # By its folder, which is known even when the project cannot be read.
    name = "/".join(root.relative_to(git.top(root)).parts) or "the project"
    body = comment.render(name, env, current.commit, records, plan)
    files.write(build / "reports" / "comment.md", body)
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(body)
    elsewhere = "the job's summary" if summary else f"build/{env}/reports/comment.md"
    if (thread := notes.thread(current)) is None:
        return Outcome(f"no merge request or no token, so it is in {elsewhere}")
    try:
        thread.put(comment.marker(name, env), body)
    except ServiceFailed as error:
        log.warn(str(error))
        return Outcome(f"the comment could not be posted, so it is in {elsewhere}")
    return Outcome("the comment is up to date")
