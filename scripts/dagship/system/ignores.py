"""The files that a user has told git, Docker, dbt or gcloud to leave out."""

import os
import posixpath
import re
import shutil
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dagship import files
from dagship.errors import BadInput, Where
from dagship.system import process

GIT = ".gitignore"
DBT = ".dbtignore"
GCLOUD = ".gcloudignore"
DOCKER = (".dockerignore", ".containerignore", "Dockerfile.dockerignore", "Dockerfile.containerignore")
ALL = (GIT, DBT, GCLOUD, *DOCKER)


_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class _Rule(NamedTuple):
    """One line of a list. Its pattern matches a path itself, and not what lies within it."""

    pattern: re.Pattern[str]
    brings_back: bool
    is_for_folders: bool

    def matches(self, step: str) -> bool:
        return (step.endswith("/") or not self.is_for_folders) and bool(self.pattern.fullmatch(step.rstrip("/")))


def _rule(line: str, *, is_dockers: bool) -> _Rule:
    """Docker's patterns all start at the top. Git's do so only if they hold a slash."""
    glob = line.removeprefix("!")
    is_for_folders = glob.endswith("/") and not is_dockers
    if is_dockers:
        glob = posixpath.normpath(glob.strip())
    elif "/" not in glob.rstrip("/"):
        glob = f"**/{glob}"
    parts = []
    for token in re.findall(r"\*\*/|\*\*|\[[^\]]+\]|\\?.", glob.strip("/")):
        if token.startswith("[") and len(token) > 1:
            parts.append("[" + re.sub("^!", "^", token[1:]).replace("[", r"\["))
        else:
            parts.append(_WILDCARDS.get(token) or re.escape(token[-1]))
    return _Rule(re.compile("".join(parts)), line.startswith("!"), is_for_folders)


class Ignores:
    """`name in ignores` says whether any of the lists leaves out a file, or a folder with all that it holds."""

    def __init__(self, root: Path, lists: Iterable[str], always: Iterable[str] = ()) -> None:
        self.root, self.always = root, frozenset(always)
        self.lists = [name for name in lists if name == GIT or (root / name).is_file()]
        self._read: dict[str, list[_Rule]] = {}

    def __contains__(self, name: object) -> bool:
        return name in self.always or self.list_with(str(name)) is not None

    def list_with(self, name: str) -> str | None:
        """The first list that leaves `name` out."""
        if not self.lists:
            return None
        is_folder = os.path.isdir(self.root / name)
        folders = [f"{parent}/" for parent in PurePosixPath(name).parents[-2::-1]]
        steps = [*folders, f"{name}/" if is_folder else name]
        for each in self.lists:
            if self._git_ignores(steps) if each == GIT else self._list_ignores(each, steps):
                return each
        return None

    def _rules(self, name: str) -> list[_Rule]:
        """From the last line to the first, since the last one that matches decides."""
        if name not in self._read:
            path, rules = self.root / name, []
            for number, line in enumerate(files.read_text(path).splitlines() if path.is_file() else [], 1):
                try:
                    if line.strip() and not line.startswith("#"):
                        rules.append(_rule(line.rstrip(), is_dockers=name in DOCKER))
                except re.error as error:
                    raise BadInput(f"cannot tell what this leaves out: {error.msg}", Where(path, number)) from None
            self._read[name] = rules[::-1]
        return self._read[name]

    def _list_ignores(self, name: str, steps: list[str]) -> bool:
        """Unlike in git, a later line can bring back a file of a folder that is left out."""
        rules = self._rules(name)
        if steps[-1].endswith("/") and any(rule.brings_back for rule in rules):
            return False
        return next((not rule.brings_back for rule in rules if any(map(rule.matches, steps))), False)

    @cached_property
    def _git_listing(self) -> tuple[set[str], set[str]]:
        """What git ignores, its user's and the parent folders' lists included; and what is committed all the same."""
        argv = ["git", "ls-files", "-z", "-t", "--cached", "--others", "--ignored", "--exclude-standard", "--directory"]
        entries = process.capture(argv, self.root).output.split("\0") if shutil.which("git") else []
        ignored = {entry[2:] for entry in entries if entry.startswith("?")}
        committed = {entry[2:] for entry in entries if entry and not entry.startswith("?")}
        return ignored, committed | {f"{parent}/" for name in committed for parent in PurePosixPath(name).parents}

    def _git_ignores(self, steps: list[str]) -> bool:
        """The lists are also read here, because the project may be no checkout, or may hold another repository."""
        ignored, committed = self._git_listing
        if steps[-1] in committed:
            return False
        for depth, step in enumerate(steps):
            if step in ignored:
                return True
            # The list that is nearest to a file has the last word.
            verdicts = (
                not rule.brings_back
                for folder in reversed(["", *steps[:depth]])
                for rule in self._rules(folder + GIT)
                if rule.matches(step.removeprefix(folder))
            )
            if next(verdicts, False):
                return True
        return False
