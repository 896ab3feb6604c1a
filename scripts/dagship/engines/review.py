"""A review's schemas, and the check that nothing is written outside them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dagship import files, log
from dagship.engines.report import Result
from dagship.errors import Problem, Refused, Where, count

# Stands for Jinja in SQL whose value is not known before the run.
UNKNOWN = "dagship_unknown"
# Warehouses that cut or refuse a longer schema name, in bytes.
_LONGEST_SCHEMA = {"postgres": 63, "redshift": 127, "snowflake": 255, "databricks": 255, "bigquery": 1024}
_MOST_LISTED = 10


@dataclass(frozen=True)
class Review:
    project: str
    env: str
    id: str
    purpose: str = "test"

    @cached_property
    def name(self) -> str:
        """Ends in a hash, so that no review's name is the start of another's."""
        project, review = (re.sub("[^a-z0-9]+", "_", text.lower()).strip("_") for text in (self.project, self.id))
        parts = ("ci", project[:16], review[:12], files.fingerprint(self.project, self.env, self.id, self.purpose)[:6])
        return "_".join(part.strip("_") for part in parts if part)

    @property
    def for_dry_run(self) -> "Review":
        return Review(self.project, self.env, self.id, "dry-run")

    def owns(self, schema: str) -> bool:
        return f"_{self.name}_" in f"_{schema.lower()}_"


class Location(NamedTuple):
    name: str
    schema: str
    where: Where


class FreeSql(NamedTuple):
    name: str
    sql: str
    where: Where


def require_inside(
    review: Review, warehouse: str, written: Iterable[Location], sql: Iterable[FreeSql], fix: str
) -> list[Result]:
    """Refuse whatever visibly lands outside the review. Returns the SQL that could not be judged."""
    problems = []
    longest = _LONGEST_SCHEMA.get(warehouse)
    for name, schema, where in written:
        if not review.owns(schema):
            problems.append(
                Problem(f'{name} would be written to "{schema}", outside the review {review.name}', where, fix)
            )
        elif longest and len(schema.encode()) > longest:
            message = f'the schema "{schema}" of {name} is longer than the {longest} bytes that {warehouse} keeps'
            problems.append(Problem(message, where, "Shorten its custom schema."))
    unchecked = []
    for item in sql:
        targets = list(_targets(item.sql, warehouse))
        outside = sorted({schema for schema in targets if schema and UNKNOWN not in schema and not review.owns(schema)})
        if outside:
            message = f'{item.name} writes to "{outside[0]}", outside the review {review.name}'
            problems.append(
                Problem(message, item.where, "Name the place through the node itself or the target's schema.")
            )
        elif not all(schema and review.owns(schema) for schema in targets):
            unchecked.append(item)
    if len(problems) > _MOST_LISTED:
        problems[_MOST_LISTED:] = [
            Problem(f"and {count(len(problems) - _MOST_LISTED, 'more place')}. Nothing was written")
        ]
    Refused.raise_all(problems)
    for item in list({item.sql: item for item in unchecked}.values())[:_MOST_LISTED]:
        log.warn(f"unchecked: dagship cannot tell where {item.name} writes", item.where)
    return [Result(item.name, "unchecked", item.where, "dagship cannot tell where it writes") for item in unchecked]


_WRITE = re.compile(
    r"""\b(?:insert\s+(?:overwrite\s+)?(?:into\s+|table\s+)?|(?<!for\s)(?<!do\s)(?<!then\s)update\s+|delete\s+(?:from\s+)?|merge\s+(?:into\s+)?
    |truncate\s+(?:table\s+)?|(?:create|drop|alter)\s+(?:\w+\s+){0,4}?(?P<kind>table|view|schema|function|procedure)\s+(?:if\s+(?:not\s+)?exists\s+)?)
    (?P<name>[\w."`$-]+)""",
    re.IGNORECASE | re.VERBOSE,
)


def _targets(sql: str, warehouse: str) -> Iterator[str | None]:
    """The schema of each thing that the SQL writes; None where that cannot be seen."""
    import logging

    import sqlglot
    from sqlglot import exp

    logging.getLogger("sqlglot").setLevel(logging.CRITICAL)
    try:
        statements = sqlglot.parse(sql, read=warehouse if sqlglot.Dialect.get(warehouse) else None)
    except (sqlglot.errors.SqlglotError, RecursionError):
        yield from _targets_by_pattern(sql)
        return
    writes = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Drop, exp.Alter, exp.TruncateTable)
    others = (exp.Into, exp.Copy, exp.Grant, exp.Revoke, exp.Comment)
    for statement in filter(None, statements):
        found = [
            node for node in statement.find_all(*writes, *others) if not isinstance(node.parent, exp.When | exp.Alter)
        ]
        for node in found:
            places = node.expressions if isinstance(node, exp.TruncateTable) else node.args.get("tables")
            for place in places or [node.args.get("securable") or node.this]:
                table = place.find(exp.Table) if isinstance(place, exp.Expression) else None
                is_schema = str(node.args.get("kind")).upper() == "SCHEMA"
                yield None if table is None else (table.name or table.db if is_schema else table.db) or None
        if not found and (not isinstance(statement, exp.Query) or statement.find(exp.Anonymous) or UNKNOWN in sql):
            yield from _targets_by_pattern(statement.sql(comments=False))


def _targets_by_pattern(sql: str) -> Iterator[str | None]:
    """For scripts and dialects that the parser does not know."""
    yield None
    for match in _WRITE.finditer(re.sub(r"--[^\n]*", "", sql)):
        parts = re.sub('["`]', "", match["name"]).split(".")
        if (match["kind"] or "").lower() == "schema":
            yield parts[-1]
        elif len(parts) > 1:
            yield parts[-2]
