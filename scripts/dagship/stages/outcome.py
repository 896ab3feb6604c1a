"""What a stage gives back when it does not fail."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

from dagship import log
from dagship.errors import count

if TYPE_CHECKING:
    from dagship.results import Report

NO_ENGINE = "there is no dbt or Dataform project"


@dataclass(frozen=True)
class Outcome:
    detail: str
    is_skipped: bool = False
    report: "Report | None" = None

    @property
    def status(self) -> str:
        return "skipped" if self.is_skipped else "passed"


def skipped(reason: str) -> Outcome:
    return Outcome(reason, is_skipped=True)


def of_report(report: "Report") -> Outcome:
    """Raise if a node failed. A report in which no node passed counts as skipped."""
    from dagship.results import NodesFailed

    if report.having("failed"):
        raise NodesFailed(report)
    has_passed = bool(report.having("passed") or report.having("warned"))
    return Outcome(_summary(report), is_skipped=not has_passed, report=report)


def of_dropping(schemas: list[str]) -> Outcome:
    for schema in schemas:
        log.say(f"Dropped {schema}")
    return Outcome(f"dropped {count(len(schemas), 'schema')}")


def _summary(report: "Report") -> str:
    from dagship.results import Status, cost, size

    counts = []
    for status in get_args(Status):
        if results := report.having(status):
            counts.append(f"{len(results):,} {status.replace('unchecked', 'not checked')}")
    summary = f"{', '.join(counts)} {report.note}".strip()
    sizes = [result.bytes for result in report.results if result.bytes is not None]
    if sizes:
        summary += f"; {size(sum(sizes))}, about {cost(sum(result.dollars for result in report.results))}"
    return summary
