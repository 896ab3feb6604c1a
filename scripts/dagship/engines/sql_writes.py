"""Where free SQL writes, as far as its text shows."""

import re
from collections.abc import Iterator

# Stands for Jinja in SQL whose value is not known before the run.
UNKNOWN = "dagship_unknown"
_WRITE = re.compile(
    r"""\b(?:insert\s+(?:overwrite\s+)?(?:into\s+|table\s+)?|(?<!for\s)(?<!do\s)(?<!then\s)update\s+|delete\s+(?:from\s+)?|merge\s+(?:into\s+)?
    |truncate\s+(?:table\s+)?|(?:create|drop|alter)\s+(?:\w+\s+){0,4}?(?P<kind>table|view|schema|function|procedure)\s+(?:if\s+(?:not\s+)?exists\s+)?)
    (?P<name>[\w."`$-]+)""",
    re.IGNORECASE | re.VERBOSE,
)


def schemas(sql: str, warehouse: str) -> Iterator[str | None]:
    """The schema of each thing that the SQL writes; None where that cannot be seen."""
    import logging

    import sqlglot
    from sqlglot import exp

    logging.getLogger("sqlglot").setLevel(logging.CRITICAL)
    try:
        statements = sqlglot.parse(sql, read=warehouse if sqlglot.Dialect.get(warehouse) else None)
    except (sqlglot.errors.SqlglotError, RecursionError):
        yield from _by_pattern(sql)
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
            yield from _by_pattern(statement.sql(comments=False))


def _by_pattern(sql: str) -> Iterator[str | None]:
    """For scripts and dialects that the parser does not know."""
    yield None
    for match in _WRITE.finditer(re.sub(r"--[^\n]*", "", sql)):
        parts = re.sub('["`]', "", match["name"]).split(".")
        if (match["kind"] or "").lower() == "schema":
            yield parts[-1]
        elif len(parts) > 1:
            yield parts[-2]
