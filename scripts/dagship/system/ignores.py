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
        """`step` is the path of a file, or of a folder with a slash at its end."""
        if self.is_for_folders and not step.endswith("/"):
            return False
        return self.pattern.fullmatch(step.rstrip("/")) is not None


def _rule(line: str, *, is_dockers: bool) -> _Rule:
    """Docker's patterns all start at the top. Git's do so only if they hold a slash."""
    glob = line.removeprefix("!")
    is_for_folders = glob.endswith("/") and not is_dockers
    if is_dockers:
        glob = posixpath.normpath(glob.strip())
    elif "/" not in glob.rstrip("/"):
        glob = f"**/{glob}"
    return _Rule(pattern=_compile(glob.strip("/")), brings_back=line.startswith("!"), is_for_folders=is_for_folders)


def _compile(glob: str) -> re.Pattern[str]:
    parts = []
    # A token is `**/`, `**`, a set such as `[a-z]`, or one character that may be escaped.
    for token in re.findall(r"\*\*/|\*\*|\[[^\]]+\]|\\?.", glob):
        if token.startswith("[") and len(token) > 1:
            parts.append("[" + re.sub("^!", "^", token[1:]).replace("[", r"\["))
        else:
            parts.append(_WILDCARDS.get(token) or re.escape(token[-1]))
    return re.compile("".join(parts))


def _read_rules(path: Path, *, is_dockers: bool) -> list[_Rule]:
    if not path.is_file():
        return []
    rules = []
    for number, line in enumerate(files.read_text(path).splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        try:
            rules.append(_rule(line.rstrip(), is_dockers=is_dockers))
        except re.error as error:
            raise BadInput(f"cannot tell what this leaves out: {error.msg}", Where(path, number)) from None
    return rules


class Ignores:
    """`name in ignores` says whether any of the lists leaves out a file, or a folder with all that it holds."""

    def __init__(self, root: Path, lists: Iterable[str], always: Iterable[str] = ()) -> None:
        self.root = root
        self.always = frozenset(always)
        self.lists = [name for name in lists if name == GIT or (root / name).is_file()]
        self._rules_by_list: dict[str, list[_Rule]] = {}

    def __contains__(self, name: object) -> bool:
        return name in self.always or self.list_with(str(name)) is not None

    def list_with(self, name: str) -> str | None:
        """The first list that leaves `name` out."""
        if not self.lists:
            return None
        is_folder = os.path.isdir(self.root / name)
        # The steps to a/b/c.sql are a/, a/b/ and a/b/c.sql.
        folders = [f"{parent}/" for parent in PurePosixPath(name).parents[-2::-1]]
        steps = [*folders, f"{name}/" if is_folder else name]
        for list_name in self.lists:
            if list_name == GIT:
                if self._git_ignores(steps):
                    return list_name
            elif self._list_ignores(list_name, steps):
                return list_name
        return None

    def _rules(self, name: str) -> list[_Rule]:
        """The rules of a list, from the last line to the first, since the last one that matches decides."""
        if name not in self._rules_by_list:
            self._rules_by_list[name] = _read_rules(self.root / name, is_dockers=name in DOCKER)[::-1]
        return self._rules_by_list[name]

    def _list_ignores(self, name: str, steps: list[str]) -> bool:
        """Unlike in git, a later line can bring back a file of a folder that is left out."""
        rules = self._rules(name)
        is_folder = steps[-1].endswith("/")
        if is_folder and any(rule.brings_back for rule in rules):
            return False
        for rule in rules:
            if any(map(rule.matches, steps)):
                return not rule.brings_back
        return False

    @cached_property
    def _git_listing(self) -> tuple[set[str], set[str]]:
        """What git ignores, its user's and the parent folders' lists included; and what is committed all the same."""
        ignored: set[str] = set()
        committed: set[str] = set()
        if not shutil.which("git"):
            return ignored, committed
        argv = ["git", "ls-files", "-z", "-t", "--cached", "--others", "--ignored", "--exclude-standard", "--directory"]
        for entry in process.capture(argv, self.root).output.split("\0"):
            # An entry is a status, a space and a name. The status of an untracked file is "?".
            name = entry[2:]
            if entry.startswith("?"):
                ignored.add(name)
            elif entry:
                committed.add(name)
                committed.update(f"{parent}/" for parent in PurePosixPath(name).parents)
        return ignored, committed

    def _git_ignores(self, steps: list[str]) -> bool:
        """The lists are also read here, because the project may be no checkout, or may hold another repository."""
        ignored, committed = self._git_listing
        if steps[-1] in committed:
            return False
        for depth, step in enumerate(steps):
            if step in ignored or self._nearest_list_ignores(step, folders=steps[:depth]):
                return True
        return False

    def _nearest_list_ignores(self, step: str, folders: list[str]) -> bool:
        """Each folder above `step` can have a .gitignore. The nearest one with a rule that matches decides."""
        for folder in reversed(["", *folders]):
            for rule in self._rules(folder + GIT):
                if rule.matches(step.removeprefix(folder)):
                    return not rule.brings_back
        return False
