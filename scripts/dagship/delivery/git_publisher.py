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
_CREDENTIAL_HELPER = """!f() { [ "$1" = get ] && printf 'username=%s\\npassword=%s\\n' "$DAGSHIP_GIT_USERNAME" "$DAGSHIP_GIT_TOKEN"; }; f"""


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
            pushed = git.attempt("push", "--quiet", "--", git.url, f"HEAD:refs/heads/{branch.name}")
            if not pushed.code:
                return git.must("rev-parse", "HEAD")
            if not _LOST_RACE.search(pushed.errors):
                break
            # Someone else pushed first, so the commit is made again on top of theirs.
            time.sleep(random.uniform(0, 0.2 * 2**attempt))
        raise ServiceFailed(
            f"the push to {git.url} was rejected: {pushed.errors.strip()}",
            fix="Check the branch's protection and the token.",
        )


def _replace(folder: Path, content: Mapping[str, bytes], is_ours: Callable[[str, bytes], bool]) -> None:
    ours = _our_files(folder, is_ours)
    taken = [name for name in content if name not in ours and os.path.lexists(folder / name)]
    if taken:
        raise Refused(
            f"the repository has files that dagship did not write: {some(taken)}", fix="Rename or delete them there."
        )
    for name in ours - content.keys():
        (folder / name).unlink()
    for name, data in content.items():
        files.require_inside(folder / name, folder)
        files.write(folder / name, data)


def _our_files(folder: Path, is_ours: Callable[[str, bytes], bool]) -> set[str]:
    ours = set()
    for parent, _, names in os.walk(folder):
        if ".git" in Path(parent).relative_to(folder).parts:
            continue
        for file_name in names:
            path = Path(parent, file_name)
            name = path.relative_to(folder).as_posix()
            if not path.is_symlink() and is_ours(name, path.read_bytes()):
                ours.add(name)
    return ours


class _Git:
    """A new repository in a scratch folder, which fetches the branch and pushes to it."""

    def __init__(self, branch: Branch, scratch: Path) -> None:
        self.branch = branch
        self.folder = scratch / "repository"
        self.program = process.require("git", "Install it.")
        self.env = _environment(branch, scratch)
        self.url, login = _split_login(branch.url)
        self.env |= login
        self.options = ["-c", "core.autocrlf=false"]
        if self.env.get("DAGSHIP_GIT_TOKEN"):
            # The empty helper first drops the user's own, which might store the token.
            self.options += ["-c", "credential.helper=", "-c", f"credential.helper={_CREDENTIAL_HELPER}"]
        self.folder.mkdir()
        self.must("init", "--quiet")

    def attempt(self, *arguments: str) -> process.Finished:
        return process.capture([self.program, *self.options, *arguments], self.folder, self.env, timeout=300)

    def must(self, *arguments: str) -> str:
        """What git prints. This raises if git fails."""
        done = self.attempt(*arguments)
        if done.code:
            if "Host key" in done.errors:
                fix = "Put the server's key in DAGSHIP_SSH_KNOWN_HOSTS."
            else:
                fix = "Check the repository, the branch and the credentials."
            raise ServiceFailed(f"git {arguments[0]} failed for {self.url}: {done.errors.strip()}", fix=fix)
        return done.output.strip()

    def check_out_head(self) -> None:
        """In a repository with no branch at all, the first push makes ours."""
        if self.must("ls-remote", "--heads", "--", self.url):
            self.must("fetch", "--quiet", "--depth=1", "--", self.url, f"refs/heads/{self.branch.name}")
            self.must("reset", "--quiet", "--hard", "FETCH_HEAD")


def _environment(branch: Branch, scratch: Path) -> dict[str, str]:
    env = dict(os.environ)
    # These would point git at another repository than the one in the scratch folder.
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
        env.pop(name, None)
    env |= {
        "GIT_TERMINAL_PROMPT": "0",
        # git's messages are searched, so they must not be translated.
        "LC_ALL": "C",
        "GIT_SSH_COMMAND": _ssh_command(scratch),
        "GIT_AUTHOR_NAME": branch.author,
        "GIT_AUTHOR_EMAIL": branch.email,
        "GIT_COMMITTER_NAME": branch.author,
        "GIT_COMMITTER_EMAIL": branch.email,
    }
    env.setdefault("DAGSHIP_GIT_USERNAME", "oauth2")
    return env


def _split_login(url: str) -> tuple[str, dict[str, str]]:
    """An HTTP URL without its user and password, and the variables that give those to the credential helper."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.username:
        return url, {}
    bare_url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    token = parts.password or os.environ.get("DAGSHIP_GIT_TOKEN") or parts.username
    login = {"DAGSHIP_GIT_USERNAME": unquote(parts.username), "DAGSHIP_GIT_TOKEN": secrets.remember(unquote(token))}
    return bare_url, login


def _ssh_command(scratch: Path) -> str:
    """Each variable holds a file's content, or its path as GitLab's file variables do."""
    words = ["ssh", "-o", "StrictHostKeyChecking=yes", "-o", "BatchMode=yes"]
    for name, option in (("DAGSHIP_SSH_KEY", "IdentityFile"), ("DAGSHIP_SSH_KNOWN_HOSTS", "UserKnownHostsFile")):
        value = os.environ.get(name)
        if not value:
            continue
        # ssh refuses a key that others can read, or that has Windows line ends or no final newline.
        path = scratch / option
        path.touch(mode=0o600)
        text = Path(value).read_text() if os.path.isfile(value) else value
        path.write_text(text.replace("\r", "").strip() + "\n")
        words += ["-o", f'{option}="{path}"']
    return shlex.join(words)
