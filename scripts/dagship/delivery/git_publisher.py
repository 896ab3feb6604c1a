"""Committing generated files to a branch of another repository."""

import os
import random
import re
import shlex
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from dagship import files, secrets
from dagship.errors import Refused, ServiceFailed, some
from dagship.system import process

_ATTEMPTS = 8
_LOST_RACE = re.compile(
    r"fetch first|non-fast-forward|cannot lock ref|failed to update ref|incorrect old value|reference already exists"
)
# git asks this for the login, and it answers from the environment: no URL, file or argument holds the token.
_HELPER = """!f() { [ "$1" = get ] && printf 'username=%s\\npassword=%s\\n' "$DAGSHIP_GIT_USERNAME" "$DAGSHIP_GIT_TOKEN"; }; f"""


@dataclass(frozen=True)
class Branch:
    url: str
    name: str
    author: str
    email: str


def publish(
    branch: Branch, content: Mapping[str, bytes], is_ours: Callable[[str, bytes], bool], message: str
) -> str | None:
    """Make `content` our files on the branch. Returns the commit, or None if nothing differed."""
    with tempfile.TemporaryDirectory() as scratch:
        git = _Git(branch, Path(scratch))
        for attempt in range(_ATTEMPTS):
            git.check_out_head()
            _replace(git.folder, content, is_ours)
            git.must("add", "--all", "--force")
            if not git.must("status", "--porcelain"):
                return None
            git.must("commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message", message)
            pushed = git("push", "--quiet", "--", git.url, f"HEAD:refs/heads/{branch.name}")
            if not pushed.code:
                return git.must("rev-parse", "HEAD")
            if not _LOST_RACE.search(pushed.errors):
                break
            time.sleep(random.uniform(0, 0.2 * 2**attempt))
        raise ServiceFailed(
            f"the push to {git.url} was rejected: {pushed.errors.strip()}",
            fix="Check the branch's protection and the token.",
        )


def _replace(folder: Path, content: Mapping[str, bytes], is_ours: Callable[[str, bytes], bool]) -> None:
    paths = (
        Path(parent, name)
        for parent, folders, names in os.walk(folder)
        if ".git" not in Path(parent).relative_to(folder).parts
        for name in names
    )
    ours = {
        name
        for path in paths
        if not path.is_symlink() and is_ours(name := path.relative_to(folder).as_posix(), path.read_bytes())
    }
    if taken := [name for name in content if name not in ours and os.path.lexists(folder / name)]:
        raise Refused(
            f"the repository has files that dagship did not write: {some(taken)}", fix="Rename or delete them there."
        )
    for name in ours - content.keys():
        (folder / name).unlink()
    for name, data in content.items():
        files.require_inside(folder / name, folder)
        files.write(folder / name, data)


class _Git:
    def __init__(self, branch: Branch, scratch: Path) -> None:
        self.branch, self.folder, self.url = branch, scratch / "repository", branch.url
        self.program = process.require("git", "Install it.")
        self.env = {
            name: value
            for name, value in os.environ.items()
            if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        }
        self.env |= {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", "GIT_SSH_COMMAND": _ssh_command(scratch)}
        self.env |= {
            f"GIT_{role}_{field}": value
            for role in ("AUTHOR", "COMMITTER")
            for field, value in (("NAME", branch.author), ("EMAIL", branch.email))
        }
        self.env.setdefault("DAGSHIP_GIT_USERNAME", "oauth2")
        if (parts := urlsplit(branch.url)).scheme in ("http", "https") and parts.username:
            self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
            token = parts.password or self.env.get("DAGSHIP_GIT_TOKEN") or parts.username
            self.env |= {
                "DAGSHIP_GIT_USERNAME": unquote(parts.username),
                "DAGSHIP_GIT_TOKEN": secrets.remember(unquote(token)),
            }
        # The empty helper first drops the user's own, which might store the token.
        self.options = (
            ["-c", "credential.helper=", "-c", f"credential.helper={_HELPER}"]
            if self.env.get("DAGSHIP_GIT_TOKEN")
            else []
        )
        self.folder.mkdir()
        self.must("init", "--quiet")

    def __call__(self, *arguments: str) -> process.Finished:
        return process.capture(
            [self.program, "-c", "core.autocrlf=false", *self.options, *arguments], self.folder, self.env, timeout=300
        )

    def must(self, *arguments: str) -> str:
        if (done := self(*arguments)).code:
            fix = (
                "Put the server's key in DAGSHIP_SSH_KNOWN_HOSTS."
                if "Host key" in done.errors
                else "Check the repository, the branch and the credentials."
            )
            raise ServiceFailed(f"git {arguments[0]} failed for {self.url}: {done.errors.strip()}", fix=fix)
        return done.output.strip()

    def check_out_head(self) -> None:
        """In a repository with no branch at all, the first push makes ours."""
        if self.must("ls-remote", "--heads", "--", self.url):
            self.must("fetch", "--quiet", "--depth=1", "--", self.url, f"refs/heads/{self.branch.name}")
            self.must("reset", "--quiet", "--hard", "FETCH_HEAD")


def _ssh_command(scratch: Path) -> str:
    """Each variable holds a file's content, or its path as GitLab's file variables do."""
    words = ["ssh", "-o", "StrictHostKeyChecking=yes", "-o", "BatchMode=yes"]
    for name, option in (("DAGSHIP_SSH_KEY", "IdentityFile"), ("DAGSHIP_SSH_KNOWN_HOSTS", "UserKnownHostsFile")):
        if value := os.environ.get(name):
            (scratch / option).touch(mode=0o600)
            (scratch / option).write_text(
                (Path(value).read_text() if os.path.isfile(value) else value).replace("\r", "").strip() + "\n"
            )
            words += ["-o", f'{option}="{scratch / option}"']
    return shlex.join(words)
