"""What git says about the checkout."""

import re
import shutil
from pathlib import Path

from msgspec import Struct

from dagship.system import process

_KEPT_ANCESTORS = 100


class Commit(Struct, frozen=True):
    sha: str
    time: int
    # These are the short hashes of the nearest ancestors that the clone knew. They let a late pipeline, whose own clone
    # lacks this commit, tell that its commit is older.
    ancestors: list[str] = []
    # The origin is `<repository>//<folder>`, with no scheme or credentials in the repository's address.
    origin: str = ""

    @property
    def repository(self) -> str:
        """Empty for a clone that has no remote."""
        return self.origin.rpartition("//")[0]

    @property
    def folder(self) -> str:
        """Empty at the repository's top; else it ends in a slash."""
        return self.origin.rpartition("//")[2]

    @property
    def is_hosted(self) -> bool:
        """False where the remote is missing, or is only another folder."""
        return self.repository[:1] not in ("", "/", ".")


def ask(root: Path, *arguments: str) -> str | None:
    """What git prints, or None if it fails or is not installed."""
    if not shutil.which("git"):
        return None
    done = process.capture(["git", *arguments], root)
    return None if done.code else done.output.rstrip("\n")


def head(root: Path) -> Commit | None:
    log = ask(root, "log", f"-{_KEPT_ANCESTORS + 1}", "--format=%H %ct", "--no-show-signature")
    if not log:
        return None
    newest, *older = log.splitlines()
    sha, time = newest.split()
    ancestors = [line.split()[0][:12] for line in older]
    repository = _plain_address(ask(root, "remote", "get-url", "origin") or "")
    folder = ask(root, "rev-parse", "--show-prefix") or ""
    return Commit(sha=sha, time=int(time), ancestors=ancestors, origin=f"{repository}//{folder}")


def _plain_address(url: str) -> str:
    """Both `git@host:team/repo.git` and `https://token@host:443/team/repo` become `host/team/repo`."""
    host_and_path = re.sub(r"^\w+://|[^/]*@|(\.git)?/*$", "", url)
    return re.sub(r":\d+/|:", "/", host_and_path).lower()


def top(root: Path) -> Path:
    return Path(ask(root, "rev-parse", "--show-toplevel") or root)


def knows(root: Path, sha: str) -> bool:
    return ask(root, "cat-file", "-e", "--end-of-options", sha) is not None


def is_shallow(root: Path) -> bool:
    return ask(root, "rev-parse", "--is-shallow-repository") == "true"


def contains(root: Path, ours: Commit, sha: str) -> bool:
    """Whether this clone can prove that `sha` is our commit or one of its ancestors."""
    if sha == ours.sha or sha[:12] in ours.ancestors or is_ancestor(root, sha, ours.sha):
        return True
    if not is_shallow(root):
        return False
    # The oldest commits of a shallow clone still name their parents.
    raw_log = ask(root, "log", "--format=raw", ours.sha) or ""
    return f"\nparent {sha}\n" in raw_log


def is_older(root: Path, ours: Commit, live: Commit) -> bool:
    """Whether the history of either clone shows that our commit came before the live one."""
    if ours.sha == live.sha or live.sha[:12] in ours.ancestors:
        return False
    return ours.sha[:12] in live.ancestors or is_ancestor(root, ours.sha, live.sha)


def is_ancestor(root: Path, older: str, newer: str) -> bool:
    return ask(root, "merge-base", "--is-ancestor", "--end-of-options", older, newer) is not None


def adds_nothing_here(root: Path, sha: str) -> bool:
    """Whether this clone can prove that merging `sha` would change no file in the folder `root`."""
    return ask(root, "diff", "--quiet", "--no-ext-diff", "--end-of-options", f"HEAD...{sha}", "--", ".") is not None


def has_changes_between(root: Path, older: Commit, newer: Commit) -> bool:
    """Whether a commit strictly between the two may have changed the project."""
    if older.sha == newer.sha:
        return False
    span = f"{older.sha}..{newer.sha}"
    commits = ask(root, "rev-list", "--full-history", "--end-of-options", span, "--", ".", ":!*.md")
    if commits is None:
        # git cannot tell, as when the clone lacks the older commit.
        return True
    return any(sha != newer.sha for sha in commits.split())


def _names(listing: str | None) -> set[str]:
    return {name for name in (listing or "").split("\0") if name}


def files_at(root: Path, sha: str, folder: str) -> set[str]:
    """The files that a commit has in a folder of the repository, named from that folder."""
    return _names(ask(root, "ls-tree", "-r", "-z", "--name-only", "--full-tree", "--end-of-options", f"{sha}:{folder}"))


def tracked(root: Path) -> set[str] | None:
    """The files that git tracks, or None outside a repository."""
    listing = ask(root, "ls-files", "-z", "--recurse-submodules")
    return None if listing is None else _names(listing)


def untracked(root: Path) -> set[str]:
    """The files that git neither tracks nor ignores."""
    return _names(ask(root, "ls-files", "-z", "--others", "--exclude-standard"))


def edited(root: Path) -> set[str]:
    """Tracked files that differ from the last commit. Their modes do not count, since CI runners change those."""
    options = ("-z", "--name-only", "--relative", "--no-renames", "--ignore-submodules=untracked")
    return _names(ask(root, "-c", "core.fileMode=false", "diff", *options, "HEAD", "--", "."))
