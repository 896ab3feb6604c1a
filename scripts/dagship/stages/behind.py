"""A branch that lacks the live commit. Beside the live release, it seems to undo what colleagues have deployed."""

from contextlib import ExitStack
from pathlib import Path

from dagship.delivery import git, git_merge
from dagship.delivery.releases.record import Record
from dagship.errors import DagshipError
from dagship.stages.project import Outcome, Project, skipped


def missing_commit(project: Project, record: Record | None) -> str | None:
    """The live commit, if git can show that the checkout lacks it and that this may matter to the project."""
    root, ours = project.root, project.commit
    if record is None or ours is None or not record.live_commits:
        return None
    if any(git.contains(root, ours, sha) for sha in record.live_commits):
        return None
    live = record.live_commits[0]
    if git.is_shallow(root):
        return live if record.commit and git.is_older(root, ours, record.commit) else None
    return None if git.adds_nothing_here(root, live) else live


def catch_up(root: Path, env: str, stack: ExitStack) -> Outcome:
    """Merge the live commit into a merge request's checkout until `stack` closes, so that it is judged as merged."""
    try:
        # The merge can change the config, so this project is not the one that the later stages open.
        project = Project.open(root, env)
        record = project.site.state().record if project.site else None
    except DagshipError:
        return skipped("the live release cannot be read, and the next stages say why")
    live = missing_commit(project, record)
    if live is None:
        return skipped("the branch is not behind the live release")
    base = project.job.base_branch
    if base is None or not git.is_ancestor(root, live, f"refs/remotes/origin/{base}"):
        return skipped(f"this clone's target branch does not have the live commit {live[:8]}")
    if not stack.enter_context(git_merge.for_a_while(root, live)):
        return skipped(f"the live commit {live[:8]} cannot be merged cleanly into this checkout")
    return Outcome(f"the branch is behind, so it is judged as merged with the live commit {live[:8]}")
