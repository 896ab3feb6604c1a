"""Which records are a project's own. Several projects can have one name, so the repository and the folder decide."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from dagship import files
from dagship.delivery import git
from dagship.delivery.git import Commit
from dagship.delivery.releases.record import Claim

# The files and folders that DAGs are made from.
_DAG_SOURCES = ("dbt_project.yml", "workflow_settings.yaml", "dataform.json", "dags", "jobs")


@dataclass(frozen=True)
class Owner:
    """The project that is asking for its records."""

    name: str
    root: Path
    commit: Commit | None
    # Whether the project builds a DAG file with one of the given names. It is asked only where git cannot tell.
    builds_any_of: Callable[[Collection[str]], bool]

    @property
    def checkout(self) -> str:
        """A hash of the project's path, which tells projects of one name apart where git cannot."""
        return files.fingerprint(self.root)[:12]

    def wrote(self, claim: Claim) -> bool:
        """Whether the claim was made under this name, from this folder of this repository."""
        if claim.project not in (self.name, None):
            return False
        if self.commit is None or claim.commit is None:
            return claim.checkout == self.checkout
        if self.commit.origin != claim.commit.origin:
            return False
        # Two clones without a remote can have the same origin, so the path must match too.
        return bool(self.commit.repository) or claim.checkout == self.checkout

    def inherits(self, claim: Claim) -> bool:
        """Whether the claim is this project's, although it was made from another place."""
        ours, theirs = self.commit, claim.commit
        has_our_name = claim.project in (self.name, None)
        if ours is None or theirs is None:
            return has_our_name and (not claim.files or self.builds_any_of(claim.files))
        if ours.folder == theirs.folder:
            return has_our_name and self._shares_history(ours, theirs)
        return self._was_moved_from(ours, theirs)

    def may_be_a_copy_of(self, theirs: Commit | None) -> bool:
        """A repository that was renamed and a fork of it have the same history, so only a person can tell which it is."""
        ours = self.commit
        if not (ours and theirs and ours.is_hosted and theirs.is_hosted):
            return False
        # One repository can be reached under several host names, such as an alias for SSH.
        return ours.repository.partition("/")[2] != theirs.repository.partition("/")[2]

    def _shares_history(self, ours: Commit, theirs: Commit) -> bool:
        if git.knows(self.root, theirs.sha) or ours.sha[:12] in theirs.ancestors:
            return True
        if self.may_be_a_copy_of(theirs):
            return False
        return not set(ours.ancestors).isdisjoint(theirs.ancestors)

    def _was_moved_from(self, ours: Commit, theirs: Commit) -> bool:
        """Since their commit, most of the project must have left their folder and arrived in ours."""
        if not git.contains(self.root, ours, theirs.sha):
            return False
        before = self._sources(theirs.sha, theirs.folder)
        if self._sources(ours.sha, theirs.folder) or self._sources(theirs.sha, ours.folder):
            return False
        arrived = before & self._sources(ours.sha, ours.folder)
        return 2 * len(arrived) > len(before)

    def _sources(self, sha: str, folder: str) -> set[str]:
        """The files that DAGs are made from, in a folder at a commit."""
        names = git.files_at(self.root, sha, folder)
        sources = {name for name in names if name.partition("/")[0] in _DAG_SOURCES}
        if sources:
            return sources
        # A project that only runs Airbyte syncs has nothing but its config.
        return {name for name in names if name.startswith("config/") and name.endswith("/airbyte.yml")}
