"""The first step of a merge request's job: catch up with the live commit."""

from contextlib import ExitStack
from pathlib import Path

from dagship.delivery import git, git_merge
from dagship.errors import DagshipError
from dagship.project import Project, behind
from dagship.stages.outcome import Outcome, skipped


def run(root: Path, env: str, stack: ExitStack) -> Outcome:
    """Merge the live commit into a merge request's checkout until `stack` closes, so that it is judged as merged."""
    try:
        # The merge can change the config, so this project is not the one that the later stages open.
        project = Project.open(root, env)
        record = project.site.state().record if project.site else None
    except DagshipError:
        return skipped("the live release cannot be read, and the next stages say why")
    live = behind.missing_commit(project, record)
    if live is None:
        return skipped("the branch is not behind the live release")
    base = project.job.base_branch
    if base is None or not git.is_ancestor(root, live, f"refs/remotes/origin/{base}"):
        return skipped(f"this clone's target branch does not have the live commit {live[:8]}")
    if not stack.enter_context(git_merge.for_a_while(root, live)):
        return skipped(f"the live commit {live[:8]} cannot be merged cleanly into this checkout")
    return Outcome(f"the branch is behind, so it is judged as merged with the live commit {live[:8]}")
