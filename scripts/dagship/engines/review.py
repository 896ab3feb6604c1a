"""A review's schemas, and the check that nothing is written outside them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dagship import files
from dagship.errors import Problem, Refused, Where, count

# These warehouses cut or refuse a schema name of more bytes than this.
_LONGEST_SCHEMA = {"postgres": 63, "redshift": 127, "snowflake": 255, "databricks": 255, "bigquery": 1024}
_MOST_LISTED = 10


@dataclass(frozen=True)
class Review:
    project: str
    # The scope names the environment and where the project comes from, to keep apart projects that share a name.
    scope: str
    id: str
    purpose: str = "test"

    @cached_property
    def name(self) -> str:
        """The name ends in a hash, so that no review's name is the start of another's."""
        digest = files.fingerprint(self.project, self.scope, self.id, self.purpose)[:6]
        return "_".join(filter(None, (self._prefix, _as_name(self.id, 12), digest)))

    @property
    def _prefix(self) -> str:
        return f"ci_{_as_name(self.project, 16)}".rstrip("_")

    @property
    def for_dry_run(self) -> "Review":
        return Review(self.project, self.scope, self.id, "dry-run")

    def owns(self, schema: str) -> bool:
        return f"_{self.name}_" in f"_{schema.lower()}_"

    def siblings(self, schemas: Iterable[str]) -> set["Review"]:
        """The reviews of this project and environment that own one of `schemas`.

        An id counts only if it gives the hash that follows it. So an id that a name cannot spell, such as `Jo.Doe`, is
        never found, and neither is a review of another project or environment.
        """
        owners = set()
        for schema in schemas:
            # The look ahead finds the prefix at every place, even where two matches overlap.
            for after_prefix in re.findall(f"(?=_{self._prefix}_(.+))", f"_{schema.lower()}"):
                words = after_prefix.split("_")
                for length in range(1, len(words)):
                    review = Review(self.project, self.scope, "_".join(words[:length]))
                    owners |= {each for each in (review, review.for_dry_run) if each.owns(schema)}
        return owners

    def ended_siblings(self, schemas: Iterable[str], is_over: Callable[[str], bool]) -> list["Review"]:
        """`is_over` may cost a request, so it is asked once about each id."""
        siblings = self.siblings(schemas)
        ended = set(filter(is_over, sorted({review.id for review in siblings})))
        return [review for review in siblings if review.id in ended]


def _as_name(text: str, longest: int) -> str:
    return re.sub("[^a-z0-9]+", "_", text.lower()).strip("_")[:longest].strip("_")


class Location(NamedTuple):
    name: str
    schema: str
    where: Where


def require_inside(review: Review, warehouse: str, written: Iterable[Location], fix: str) -> None:
    """Refuse the tables that would land outside the review."""
    problems = []
    longest = _LONGEST_SCHEMA.get(warehouse)
    for name, schema, where in written:
        if not review.owns(schema):
            message = f'{name} would be written to "{schema}", outside the review {review.name}'
            problems.append(Problem(message, where, fix))
        elif longest and len(schema.encode()) > longest:
            message = f'the schema "{schema}" of {name} is longer than the {longest} bytes that {warehouse} keeps'
            problems.append(Problem(message, where, "Shorten its custom schema."))
    if len(problems) > _MOST_LISTED:
        others = count(len(problems) - _MOST_LISTED, "more place")
        problems[_MOST_LISTED:] = [Problem(f"and {others}. Nothing was written")]
    Refused.raise_all(problems)
