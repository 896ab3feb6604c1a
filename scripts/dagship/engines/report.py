"""What a test or dry run found, in the same terms for every engine."""

from dataclasses import dataclass, field
from typing import Literal

from dagship.errors import Where

Status = Literal["passed", "warned", "failed", "skipped", "unchecked"]


@dataclass(frozen=True)
class Result:
    name: str
    status: Status
    where: Where | None = None
    message: str = ""
    seconds: float = 0
    is_test: bool = False
    bytes: int | None = None


@dataclass(frozen=True)
class Report:
    results: list[Result]
    # Why each node was built, where only some were.
    reasons: dict[str, str] = field(default_factory=dict)
    # What was run where; with no results, why nothing ran.
    note: str = ""

    def having(self, status: Status) -> list[Result]:
        return [result for result in self.results if result.status == status]
