"""What git says about the checkout."""

import re
import shutil
from pathlib import Path

from msgspec import Struct

from dagship.engines import process

_KEPT_ANCESTORS = 100


class Commit(Struct, frozen=True):
    sha: str
    time: int
    # As far as the clone knew them. A late pipeline's own clone lacks the newer commit.
    ancestors: list[str] = []
    # The repository and folder, without scheme or credentials.
    origin: str = ""


def _ask(root: Path, *arguments: str) -> str | None:
    if not shutil.which("git"):
        return None
    done = process.capture(["git", *arguments], root)
    return None if done.code else done.output.strip()


def head(root: Path) -> Commit | None:
    if not (log := _ask(root, "log", f"-{_KEPT_ANCESTORS + 1}", "--format=%H %ct", "--no-show-signature")):
        return None
    (sha, time), *older = (line.split() for line in log.splitlines())
    url = re.sub(r"^\w+://|[^/]*@|(\.git)?/*$", "", _ask(root, "remote", "get-url", "origin") or "")
    origin = re.sub(r":\d+/|:", "/", url).lower() + "//" + (_ask(root, "rev-parse", "--show-prefix") or "")
    return Commit(sha, int(time), [line[0][:12] for line in older], origin)


def top(root: Path) -> Path:
    return Path(_ask(root, "rev-parse", "--show-toplevel") or root)


def knows(root: Path, sha: str) -> bool:
    return _ask(root, "cat-file", "-e", "--end-of-options", sha) is not None


def is_older(root: Path, ours: Commit, live: Commit) -> bool:
    """By history where either clone has it, else by the commits' dates."""
    if ours.sha == live.sha or live.sha[:12] in ours.ancestors:
        return False
    if ours.sha[:12] in live.ancestors or _is_ancestor(root, ours.sha, live.sha):
        return True
    return not _is_ancestor(root, live.sha, ours.sha) and ours.time < live.time


def _is_ancestor(root: Path, older: str, newer: str) -> bool:
    return _ask(root, "merge-base", "--is-ancestor", "--end-of-options", older, newer) is not None


def has_changes_between(root: Path, older: Commit, newer: Commit) -> bool:
    """Whether a commit strictly between the two may have changed the project."""
    if older.sha == newer.sha:
        return False
    span = f"{older.sha}..{newer.sha}"
    found = _ask(root, "rev-list", "--full-history", "--end-of-options", span, "--", ".", ":!*.md")
    return found is None or bool(set(found.split()) - {newer.sha})


def ignored(root: Path) -> set[str]:
    """Files and whole folders that git ignores."""
    listing = _ask(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return {name.rstrip("/") for name in (listing or "").split("\0") if name}
