"""What a statement can do, and how the names that it does it to are read."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from dagship.engines.guard.tokens import Name, Statement

# "rows" changes a table's data, and "object" changes anything else about something that lies in a schema.
Action = Literal["rows", "object", "drop", "table", "view", "function", "other", "rename", "schema", "file"]
# These make an object of that kind.
CREATIONS = ("table", "view", "function", "other")


class Effect(NamedTuple):
    action: Action
    name: Name
    # Only a "rename" has a new name.
    new_name: Name | None = None
    is_temporary: bool = False


class Unknown(Exception):
    """The statement may change something, and its text does not show what."""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


TEMPORARY = word_set("temp temporary volatile")
MODIFIERS = TEMPORARY | word_set(
    """or replace alter local global unlogged transient secure materialized dynamic iceberg interactive hybrid external
    recursive unique aggregate snapshot search vector"""
)
BEFORE_NAME = word_set("if not exists only concurrently")


def name_at(statement: Statement, position: int) -> Name:
    name, after = statement.name(position)
    # Snowflake's IDENTIFIER('...') and TABLE('...') compute a name.
    if name is None or (name.parts in (("identifier",), ("table",)) and statement[after] == "("):
        raise Unknown
    return name


def listed(action: Action, statement: Statement, position: int) -> Iterator[Effect]:
    """One effect for each name of a list. A name may be followed by columns or by a function's arguments."""
    while True:
        position = statement.skip(position, BEFORE_NAME)
        yield Effect(action, name_at(statement, position))
        position = statement.skip(statement.past_brackets(statement.name(position)[1]), word_set("*"))
        if statement[position] != ",":
            return
        position += 1
