"""What CREATE, ALTER, DROP, GRANT and COMMENT change."""

from collections.abc import Iterator

from dagship.engines.guard.effect import (
    BEFORE_NAME,
    MODIFIERS,
    TEMPORARY,
    Action,
    Effect,
    Unknown,
    listed,
    name_at,
    word_set,
)
from dagship.engines.guard.tokens import Name, Statement

_KINDS = word_set(
    "table view materialized_view dynamic_table interactive_table function macro procedure sequence type index model"
)


def _kind(statement: Statement, position: int) -> tuple[str, int]:
    """The kind of object that is named here, and the position of its name."""
    position = statement.skip(position, MODIFIERS)
    if statement[position] == "table" and statement[position + 1] == "function" and statement[position + 2] != ".":
        position += 1
    return statement[position], statement.skip(position + 1, BEFORE_NAME)


def create(statement: Statement, warehouse: str) -> Iterator[Effect]:
    kind, position = _kind(statement, 1)
    if kind == "secret" and warehouse == "duckdb" and "in" not in statement.texts[: position + 2]:
        return
    if kind == "schema":
        yield Effect("schema", name_at(statement, position))
    elif kind in ("index", "policy") or (kind == "row" and warehouse == "bigquery"):
        yield from _after_on(statement)
    elif kind in _KINDS:
        made: dict[str, Action] = {"table": "table", "view": "view", "function": "function"}
        is_temporary = not TEMPORARY.isdisjoint(statement.texts[:position])
        yield Effect(made.get(kind, "other"), name_at(statement, position), is_temporary=is_temporary)
        if kind == "table" and warehouse == "postgres":
            for after in statement.following("inherits", "(") + statement.following("partition", "of"):
                yield from listed("object", statement, after)
        if kind == "table" and warehouse == "bigquery":
            yield from _storage(statement)
    else:
        raise Unknown


def _storage(statement: Statement) -> Iterator[Effect]:
    """BigQuery writes an Iceberg table's files to its storage_uri, and deletes any others that it finds there."""
    for opening in statement.following("options"):
        for position in statement.following("storage_uri", "="):
            if opening < position < statement.past_brackets(opening):
                yield Effect("file", Name((statement[position].strip("'\""),), 0, 0))


def _after_on(statement: Statement) -> Iterator[Effect]:
    positions = statement.following("on")
    if not positions:
        raise Unknown
    return listed("object", statement, positions[0])


def alter(statement: Statement, warehouse: str) -> Iterator[Effect]:
    kind, position = _kind(statement, 1)
    if kind == "session":
        return
    if kind == "default" and (positions := statement.following("in", "schema")):
        yield from listed("schema", statement, positions[0])
        return
    if kind != "schema" and kind not in _KINDS:
        raise Unknown
    action: Action = "schema" if kind == "schema" else "object"
    name = name_at(statement, position)
    yield Effect(action, name)
    for after in statement.following("rename", "to"):
        new = name_at(statement, after)
        if kind == "schema" or len(new.parts) > 1:
            yield Effect(action, new)
        if kind != "schema":
            yield Effect("rename", name, new._replace(parts=name.parts[: -len(new.parts)] + new.parts))
    for after in statement.following("set", "schema"):
        schema = name_at(statement, after)
        yield Effect("schema", schema)
        yield Effect("rename", name, schema._replace(parts=(*schema.parts, name.parts[-1])))
    for words in (("swap", "with"), ("attach", "partition"), ("detach", "partition"), ("inherit",)):
        for after in statement.following(*words):
            if statement[after - len(words) - 1] not in ("no", "column"):
                yield Effect(action, name_at(statement, after))


def drop(statement: Statement, warehouse: str) -> Iterator[Effect]:
    kind, position = _kind(statement, 1)
    if kind == "schema":
        return listed("schema", statement, position)
    if kind in ("index", "trigger", "policy", "row", "all") and statement.following("on"):
        return _after_on(statement)
    if kind in _KINDS:
        return listed("drop", statement, position)
    raise Unknown


def grant(statement: Statement, warehouse: str) -> Iterator[Effect]:
    positions = statement.following("on")
    if not positions:
        raise Unknown
    position = positions[0]
    if statement[position] in ("all", "future") and (schemas := statement.following("in", "schema")):
        return listed("schema", statement, schemas[0])
    if statement[position] == "schema":
        return listed("schema", statement, position + 1)
    return listed("object", statement, statement.skip(position, MODIFIERS | _KINDS))


def comment(statement: Statement, warehouse: str) -> Iterator[Effect]:
    kind, position = _kind(statement, statement.skip(1, word_set("if exists on")))
    name = name_at(statement, position)
    if kind == "column" and len(name.parts) > 1:
        yield Effect("object", name._replace(parts=name.parts[:-1]))
    elif kind == "constraint":
        yield from _after_on(statement.after(position))
    elif kind == "schema" or kind in _KINDS:
        yield Effect("schema" if kind == "schema" else "object", name)
    else:
        raise Unknown


def foreign_keys(statement: Statement) -> Iterator[tuple[Name, int, int]]:
    """The table that each foreign key refers to, and where the whole constraint starts and ends in the SQL."""
    if statement[0] not in ("create", "alter") or _kind(statement, 1)[0] != "table":
        return
    options = word_set(
        """match full simple partial on delete update cascade restrict no action set default deferrable initially
        deferred immediate"""
    )
    # This maps the position of each REFERENCES that follows FOREIGN KEY (...) to the position of FOREIGN.
    starts = {statement.past_brackets(after): after - 2 for after in statement.following("foreign", "key")}
    for position in statement.following("references"):
        name, after = statement.name(position)
        if name is None or name.parts == ("from",):
            continue
        after = statement.skip(statement.past_brackets(after), options)
        while (statement[after - 1], statement[after]) == ("set", "null"):
            after = statement.skip(after + 1, options)
        first = starts.get(position - 1, position - 1)
        yield name, statement.tokens[first].start, statement.tokens[after - 1].end
