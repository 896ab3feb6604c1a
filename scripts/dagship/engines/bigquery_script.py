"""What BigQuery's dry run leaves out of a script, which it nevertheless answers with success.

It validates the first DDL statement and skips the rest, stops at control flow, and never looks into a procedure or
dynamic SQL. It does not know the values of variables either, so they prune no partitions in its estimate.
"""

import re

_COMMENT = r"--[^\n]*|\#[^\n]*|/\*.*?\*/"
_QUOTED = "|".join(rf"{quote}(?:\\.|[^\\])*?{quote}" for quote in ('"""', "'''", '"', "'", "`"))
_NOT_CODE = re.compile(f"{_COMMENT}|{_QUOTED}", re.DOTALL)
_QUERY = re.compile(r"\(|(select|with|from)\b")
_GOES_ON = re.compile(rf"{_QUERY.pattern}|(declare|set|insert|update|delete|merge)\b")
_ENDS_THE_CHECK = re.compile(r"(create|alter|drop|truncate|grant|revoke|assert|export|load)\b")
_TEMPORARY_FUNCTION = re.compile(r"create (or replace )?temp(orary)? (aggregate )?function\b")


def _statements(sql: str) -> list[str]:
    """In lower case, with single spaces, and without comments and quoted text."""
    code = _NOT_CODE.sub(" ", sql).lower()
    return [" ".join(part.split()) for part in code.split(";") if part.strip()]


def stops_at(sql: str) -> str | None:
    """The keyword of the statement that keeps the dry run from covering all of `sql`, if there is one."""
    *leading, last = _statements(sql) or ["select"]
    # Temporary functions before one query do not make a script.
    if _QUERY.match(last) and all(map(_TEMPORARY_FUNCTION.match, leading)):
        return None
    # A statement that is validated and then ends the dry run does no harm in the last place.
    must_go_on = leading if _ENDS_THE_CHECK.match(last) else [*leading, last]
    for statement in must_go_on:
        if not _GOES_ON.match(statement):
            return statement.split()[0].upper()
    return None


def is_only_temporary_functions(sql: str) -> bool:
    return all(map(_TEMPORARY_FUNCTION.match, _statements(sql)))


def creates_temporary_table(sql: str) -> bool:
    """BigQuery does not support a dry run of that."""
    return any(re.match(r"create (or replace )?temp(orary)? table\b", part) for part in _statements(sql))


def filters_by_variable(sql: str) -> bool:
    """Whether a variable that the script declares stands after a WHERE."""
    statements = _statements(sql)
    variables = set()
    for statement in statements:
        if declaration := re.match(r"declare (\w+(?: ?, ?\w+)*)", statement):
            variables.update(re.findall(r"\w+", declaration[1]))
    conditions = [statement.partition("where")[2] for statement in statements]
    return any(variables.intersection(re.findall(r"\w+", condition)) for condition in conditions)
