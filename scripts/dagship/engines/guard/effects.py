"""What a statement changes, read from its tokens. A kind of statement that is not listed here is unknown."""

import re
from collections.abc import Callable, Iterator

from dagship.engines.guard import definitions
from dagship.engines.guard.effect import BEFORE_NAME, MODIFIERS, TEMPORARY, Effect, Unknown, listed, name_at, word_set
from dagship.engines.guard.tokens import Name, Statement
from dagship.errors import nearest

_READS = word_set("select with from values table pivot unpivot summarize show describe desc list ls assert")
_SESSION = word_set("start commit rollback abort end savepoint release reset unset discard declare fetch close")
_HARMLESS = {
    "bigquery": word_set("until break leave continue iterate raise return"),
    "duckdb": word_set("install checkpoint force detach"),
}
_BEFORE_TABLE = word_set("into from table only overwrite or replace ignore")
_TRANSACTION = word_set("transaction work isolation read deferrable not name")
# These name a file to write, or change how later statements are read.
_UNSAFE_SETTINGS = re.compile("standard_conforming_strings|pg_temp|log_query_path|profil(e|ing)_output|logging")
_PRAGMAS = re.compile(r"table_info|show\w*|database_\w+|version|storage_info|(en|dis)able_(progress_bar|object_cache)")


def of(statement: Statement, warehouse: str) -> list[Effect]:
    statement = _without_prefixes(statement, warehouse)
    first = statement[0]
    if first in _READERS:
        effects = list(_READERS[first](statement, warehouse))
    elif _changes_nothing(statement, warehouse):
        effects = []
    else:
        raise Unknown
    return [*effects, *_nested(statement, warehouse)]


def _changes_nothing(statement: Statement, warehouse: str) -> bool:
    first = statement[0]
    if first in _SESSION:
        return "prepared" not in statement.texts
    if first in _READS or first in _HARMLESS.get(warehouse, ()):
        return not (first == "with" and statement[2] == "as" and statement[3] == "procedure")
    # No statement starts with these, so the warehouse answers with a syntax error.
    return first in ("", "(", ")", ",") or bool(nearest(first, ["select"], 0.8))


def _without_prefixes(statement: Statement, warehouse: str) -> Statement:
    """The statement that stands behind EXPLAIN, or behind the control flow of a script."""
    while True:
        first = statement[0]
        if first == "explain":
            options = word_set("analyze analyse verbose using json text tabular")
            start = statement.skip(statement.past_brackets(1), options)
            statement = statement.after(start - 1)
        elif first == "begin":
            statement = Statement([]) if statement[1] in _TRANSACTION else statement.after(0)
        elif warehouse != "bigquery":
            return statement
        elif first in ("else", "loop", "repeat"):
            statement = statement.after(0)
        elif first in ("if", "elseif", "while", "for", "case", "when", "exception"):
            statement = statement.after(_end_of_condition(statement))
        else:
            return statement


def _end_of_condition(statement: Statement) -> int:
    depth = 0
    for position, text in enumerate(statement.texts[1:], 1):
        depth += {"(": 1, "case": 1, ")": -1, "end": -1}.get(text, 0)
        if not depth and text in ("then", "do"):
            return position
    raise Unknown


def _rows(statement: Statement, position: int, warehouse: str) -> Iterator[Effect]:
    # Where a query stands in a table's place, the warehouse answers with a syntax error.
    if statement[position] != "(" or warehouse == "snowflake":
        yield Effect("rows", name_at(statement, position))


def _nested(statement: Statement, warehouse: str) -> Iterator[Effect]:
    """Writes that can stand anywhere: in a WITH clause, after SELECT, or in a branch of INSERT ALL."""
    for position in statement.following("into"):
        if statement[position] == "name" and statement[position + 1] != "." and "unpivot" in statement.texts:
            continue
        start = statement.skip(position, MODIFIERS | _BEFORE_TABLE)
        if TEMPORARY.intersection(statement.texts[position:start]):
            yield Effect("table", name_at(statement, start), is_temporary=True)
        else:
            yield from _rows(statement, start, warehouse)
    for position in statement.following("delete", "from"):
        if statement[position - 3] in ("(", ")"):
            yield from _rows(statement, statement.skip(position, BEFORE_NAME), warehouse)
    for position in statement.following("update"):
        name, after = statement.name(statement.skip(position, BEFORE_NAME))
        if name and statement[position - 2] != "for" and "set" in statement.texts[after : after + 4]:
            is_branch = statement[position - 2] in ("then", "do", "on") or statement[position] == "set"
            if not is_branch:
                yield Effect("rows", name)


def _change_rows(statement: Statement, warehouse: str) -> Iterator[Effect]:
    position = statement.skip(1, _BEFORE_TABLE)
    # Each INTO of Snowflake's INSERT ALL is read with the nested writes.
    if not (statement[0] == "insert" and statement[position] in ("all", "first") and "into" in statement.texts):
        yield from _rows(statement, position, warehouse)


def _truncate(statement: Statement, warehouse: str) -> Iterator[Effect]:
    return listed("rows", statement, statement.skip(1, word_set("table")))


def _maintain(statement: Statement, warehouse: str) -> Iterator[Effect]:
    options = word_set("full freeze verbose analyze analyse materialized view table index")
    position = statement.skip(statement.past_brackets(1), options)
    # Alone, these only bring DuckDB's statistics up to date.
    if statement[position] or warehouse != "duckdb":
        yield from listed("object", statement, position)


def _copy(statement: Statement, warehouse: str) -> Iterator[Effect]:
    if statement[1] == "into":
        # Snowflake's PURGE deletes the files that it has loaded.
        if any(statement[after] != "false" for after in statement.following("purge", "=")):
            raise Unknown
        return
    _, after_name = statement.name(1)
    position = statement.past_brackets(after_name)
    place = statement[position + 1]
    if not place.startswith("'"):
        raise Unknown
    if statement[position] == "from":
        yield Effect("rows", name_at(statement, 1))
    else:
        yield Effect("file", Name((place.strip("'"),), 0, 0))


def _load(statement: Statement, warehouse: str) -> Iterator[Effect]:
    """In DuckDB this loads an extension, and in BigQuery it fills a table."""
    if warehouse == "bigquery" and statement[2] == "overwrite":
        yield Effect("rows", name_at(statement, 3))
    elif warehouse != "duckdb" and statement[2] != "into":
        raise Unknown


def _call(statement: Statement, warehouse: str) -> Iterator[Effect]:
    name, after = statement.name(1)
    is_refresh = warehouse == "bigquery" and name and name.parts == ("bq", "refresh_materialized_view")
    if not (is_refresh and statement[after + 1].startswith(("'", '"')) and statement[after + 2] == ")"):
        raise Unknown
    yield Effect("object", Name(tuple(statement[after + 1].strip("'\"").split(".")), 0, 0))


def _use(statement: Statement, warehouse: str) -> Iterator[Effect]:
    """Snowflake moves a table that is renamed without a schema into the current one, so that must stay the review's."""
    if warehouse == "snowflake" and statement[1] == "schema":
        yield Effect("schema", name_at(statement, 2))
    elif warehouse == "snowflake" and statement[1] not in ("warehouse", "role", "secondary"):
        raise Unknown


def _setting(statement: Statement, warehouse: str) -> Iterator[Effect]:
    is_known = statement[0] == "set" or statement[2] == "=" or _PRAGMAS.fullmatch(statement[1])
    if not is_known or (warehouse in ("postgres", "duckdb") and _UNSAFE_SETTINGS.search(" ".join(statement.texts))):
        raise Unknown
    return iter(())


def _attach(statement: Statement, warehouse: str) -> Iterator[Effect]:
    """Any other ATTACH may make a file."""
    is_read_only = any(statement[after] in (",", ")", "true") for after in statement.following("read_only"))
    if not (is_read_only or "':memory:'" in statement.texts):
        raise Unknown
    return iter(())


_READERS: dict[str, Callable[[Statement, str], Iterator[Effect]]] = {
    **dict.fromkeys(("insert", "update", "delete", "merge"), _change_rows),
    **dict.fromkeys(("analyze", "analyse", "vacuum", "refresh", "reindex", "cluster", "lock"), _maintain),
    **dict.fromkeys(("grant", "revoke"), definitions.grant),
    **dict.fromkeys(("set", "pragma"), _setting),
    "alter": definitions.alter,
    "attach": _attach,
    "call": _call,
    "comment": definitions.comment,
    "copy": _copy,
    "create": definitions.create,
    "drop": definitions.drop,
    "load": _load,
    "truncate": _truncate,
    "use": _use,
}
