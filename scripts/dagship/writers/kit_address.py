"""Where a team's copy of dagship lies, in the spelling that each of its users needs."""

import re
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

GITHUB = "github.com"


def split(git_url: str) -> SplitResult:
    """Split a URL, or git's short form, `git@host:group/name.git`."""
    return urlsplit(re.sub(r"^([^/:]+):(?!//)/?", r"ssh://\1/", git_url.removeprefix("git+")))


@dataclass(frozen=True)
class KitAddress:
    url: SplitResult
    ref: str

    @property
    def path(self) -> str:
        """The group and name, as a forge calls the project."""
        return self.url.path.strip("/").removesuffix(".git")

    @property
    def for_ci(self) -> str:
        """A job has a token and no SSH key. A user name is left out too, because it is often a token."""
        if self.url.scheme == "ssh":
            return f"https://{self.url.hostname}/{self.path}.git"
        return self.url._replace(netloc=self.url.netloc.rpartition("@")[2]).geturl()

    @property
    def for_pip(self) -> str:
        """A laptop keeps to SSH if that is how it was given."""
        if self.url.scheme == "ssh":
            return f"git+{self.url.geturl()}@{self.ref}"
        if not self.url.scheme:
            return f"git+file://{self.for_ci}@{self.ref}"
        return f"git+{self.for_ci}@{self.ref}"

    def public_url(self, file: str) -> str:
        if self.url.hostname == GITHUB:
            return f"https://raw.githubusercontent.com/{self.path}/{self.ref}/{file}"
        return f"{self.for_ci.rstrip('/').removesuffix('.git')}/-/raw/{self.ref}/{file}"
