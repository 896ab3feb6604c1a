"""What a test or dry run found, in the same terms for every engine."""

from dataclasses import dataclass, field
from typing import Literal

from dagship.errors import CheckFailed, Problem, Where

NOTHING_CHANGED = "nothing has changed since the live release"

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
    dollars: float = 0


@dataclass(frozen=True)
class Report:
    results: list[Result]
    # Why each node was built, where only some were.
    reasons: dict[str, str] = field(default_factory=dict)
    # The edges among those nodes.
    parents: dict[str, list[str]] = field(default_factory=dict)
    # This says where the nodes ran. If there are no results, it says why nothing ran.
    note: str = ""
    # These nodes of `reasons` were built only because a node above them changed.
    downstream: list[str] = field(default_factory=list)

    def having(self, status: Status) -> list[Result]:
        return [result for result in self.results if result.status == status]


class NodesFailed(CheckFailed):
    def __init__(self, report: Report) -> None:
        super().__init__("nodes failed")
        self.report = report
        self.problems = [
            Problem(f"{result.name} failed: {result.message}", result.where) for result in report.having("failed")
        ]


def require_some(results: list[Result]) -> list[Result]:
    if not results:
        raise CheckFailed("the engine selected nothing", fix="Check the selection.")
    return results


def size(amount: int) -> str:
    from pydantic import ByteSize

    return ByteSize(amount).human_readable(separator=" ")


def cost(dollars: float) -> str:
    if dollars >= 0.01 or dollars == 0:
        return f"${dollars:,.2f}"
    return f"${dollars:.4f}"
