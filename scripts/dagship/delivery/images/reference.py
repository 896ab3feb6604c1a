"""Image names."""

import re
from dataclasses import dataclass, replace

from dagship.errors import BadInput, Where

_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?P<repository>(?:[\w.-]+(?::\d+)?/)?{_PART}(?:/{_PART})*)(?::(?P<tag>\w[\w.-]{{0,127}}))?(?:@(?P<digest>sha256:[0-9a-f]{{64}}))?",
    re.ASCII,
)
DOCKER_HUB = "docker.io"


@dataclass(frozen=True)
class Reference:
    repository: str
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def parse(cls, text: str, where: Where | None = None) -> "Reference":
        match = _REFERENCE.fullmatch(text)
        if match is None:
            raise BadInput(f'"{text}" is not an image name', where, "Write host/path in lower case, with no https://.")
        return cls(**match.groupdict())

    def __str__(self) -> str:
        if self.digest:
            return f"{self.repository}@{self.digest}"
        return f"{self.repository}:{self.tag or 'latest'}"

    def pinned(self, digest: str | None) -> "Reference":
        return replace(self, digest=digest)

    @property
    def host(self) -> str:
        """As Docker reads a name, its first part is a host only if it has a dot or a port, or is localhost."""
        first, slash, _ = self.repository.partition("/")
        if slash and (re.search("[.:]", first) or first == "localhost"):
            return first
        return DOCKER_HUB

    @property
    def path(self) -> str:
        """The repository's name in the registry's API. Docker Hub keeps its official images under library/."""
        path = self.repository.removeprefix(f"{self.host}/")
        if self.host == DOCKER_HUB and "/" not in path:
            return f"library/{path}"
        return path

    @property
    def is_loopback(self) -> bool:
        """Such a registry may speak plain HTTP, as docker and kaniko allow too."""
        return re.fullmatch(r"(localhost|127(\.\d+){3})(:\d+)?", self.host) is not None
