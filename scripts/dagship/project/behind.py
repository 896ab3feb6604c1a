"""A branch that lacks the live commit. Beside the live release, it seems to undo what colleagues have deployed."""

from dagship.delivery import git
from dagship.delivery.releases.record import Record
from dagship.project import Project


def missing_commit(project: Project, record: Record | None) -> str | None:
    """The live commit, if git can show that the checkout lacks it and that this may matter to the project."""
    root, ours = project.root, project.commit
    if record is None or ours is None or not record.live_commits:
        return None
    if any(git.contains(root, ours, sha) for sha in record.live_commits):
        return None
    live = record.live_commits[0]
    if git.is_shallow(root):
        is_behind = record.commit is not None and git.is_older(root, ours, record.commit)
    else:
        is_behind = not git.adds_nothing_here(root, live)
    return live if is_behind else None
