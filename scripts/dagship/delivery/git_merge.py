"""A merge that is made only to be checked, and is then undone. It moves no branch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dagship.delivery import git

# The commit is never pushed, so it needs no real author and no signature, and the repository's hooks stay out of it.
_SETTINGS = (
    *("-c", "user.name=dagship", "-c", "user.email=dagship@localhost"),
    *("-c", "commit.gpgSign=false", "-c", "core.hooksPath=/dev/null"),
)


@contextmanager
def for_a_while(root: Path, sha: str) -> Iterator[bool]:
    """Merge `sha` until the block ends. This yields whether that worked; if it did not, the checkout is as it was."""
    top = git.top(root)
    before = git.ask(top, "symbolic-ref", "--quiet", "--short", "HEAD") or git.ask(top, "rev-parse", "HEAD")
    # The merge is made on a detached HEAD, so that no branch moves.
    if before is None or git.edited(top) or not _run(top, "checkout", "--quiet", "--detach"):
        yield False
        return
    is_merged = False
    try:
        # git leaves a submodule at its old commit, which then shows as an edit.
        is_merged = _run(top, "merge", "--quiet", "--no-ff", "--no-edit", sha) and not git.edited(top)
        if is_merged:
            yield True
    finally:
        _run(top, "merge", "--abort")
        _run(top, "checkout", "--quiet", before, "--")
    if not is_merged:
        yield False


def _run(top: Path, *arguments: str) -> bool:
    return git.ask(top, *_SETTINGS, *arguments) is not None
