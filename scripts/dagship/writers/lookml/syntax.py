"""LookML's syntax, written with the tree classes of lkml.

`lkml.dump` is slower, and it takes a filter on a field called `name` or `field` for another kind of syntax.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

from lkml.keys import EXPR_BLOCK_KEYS, QUOTED_LITERAL_KEYS
from lkml.tree import (
    BlockNode,
    ContainerNode,
    ExpressionSyntaxToken,
    LeftBracket,
    LeftCurlyBrace,
    ListNode,
    PairNode,
    QuotedSyntaxToken,
    RightBracket,
    RightCurlyBrace,
    SyntaxToken,
)

from dagship.errors import BadInput, Where

# A parameter's key decides whether a text is written in quotes, as SQL or as a bare word. A tuple is written as a
# list, and it holds either words or the (field, expression) pairs of `filters`.
Value = str | tuple[str, ...] | tuple[tuple[str, str], ...]
Parameters = Mapping[str, Value]

_OPEN = LeftCurlyBrace(prefix=" ")
_CLOSE_INNER = RightCurlyBrace(prefix="\n  ")
_CLOSE_OUTER = RightCurlyBrace(prefix="\n", suffix="\n")


class Block(BlockNode):
    """A block inside a view or an explore. Several views may share it, so it is turned into text only once."""

    @cached_property
    def _text(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return self._text


def model(connection: str, include: str, explores: Sequence[str]) -> str:
    settings = f"{_parameter('connection', connection, '')}\n{_parameter('include', include, '')}\n"
    return "\n".join([settings, *explores])


def outer_block(kind: str, name: str, parameters: Parameters, blocks: Sequence[Block]) -> str:
    """The text of a view or an explore."""
    lines = [_parameter(key, value, "\n  ") for key, value in parameters.items()]
    body = ContainerNode((*lines, *blocks))
    return str(BlockNode(SyntaxToken(kind), _OPEN, _CLOSE_OUTER, name=SyntaxToken(name), container=body))


def inner_block(kind: str, name: str, parameters: Parameters) -> Block:
    """A view's field or an explore's join."""
    return _inner_block(kind, name, tuple(parameters.items()))


def checked_sql(value: object, where: Where) -> str:
    """`;;` ends SQL in LookML, so whatever followed it would be read as LookML."""
    sql = str(value)
    if ";;" in sql:
        fix = "Remove it from the column's name or the model's meta."
        raise BadInput("LookML has no way to write ;; inside SQL", where, fix)
    return sql


# lkml's nodes are slow to make and to print. Models often share columns, and lines such as `type: number` recur in
# every view, so both are cached.
@lru_cache(maxsize=1024)
def _inner_block(kind: str, name: str, parameters: tuple[tuple[str, Value], ...]) -> Block:
    # A blank line stands before a field, but not before a join.
    keyword = SyntaxToken(kind, prefix="\n  " if kind == "join" else "\n\n  ")
    lines = tuple(_parameter(key, value, "\n    ") for key, value in parameters)
    return Block(keyword, _OPEN, _CLOSE_INNER, name=SyntaxToken(name), container=ContainerNode(lines))


@lru_cache(maxsize=1024)
def _parameter(key: str, value: Value, prefix: str) -> PairNode | ListNode:
    keyword = SyntaxToken(key, prefix=prefix)
    if isinstance(value, tuple):
        return _list(keyword, value)
    if key in QUOTED_LITERAL_KEYS:
        return PairNode(keyword, _quoted(value))
    if key in EXPR_BLOCK_KEYS:
        return PairNode(keyword, ExpressionSyntaxToken(value, prefix=""))
    return PairNode(keyword, SyntaxToken(value))


def _list(keyword: SyntaxToken, items: Sequence[str | tuple[str, str]]) -> ListNode:
    words, pairs = [], []
    for position, item in enumerate(items):
        space = " " if position else ""
        if isinstance(item, str):
            words.append(SyntaxToken(item, prefix=space))
        else:
            field, expression = item
            pairs.append(PairNode(SyntaxToken(field, prefix=space), _quoted(expression)))
    return ListNode(keyword, tuple(pairs) if pairs else tuple(words), LeftBracket(), RightBracket())


def _quoted(text: str) -> QuotedSyntaxToken:
    # lkml escapes no backslash, and takes one that stands before a quote for that quote's escape. So it gets text that
    # is escaped in full, which it leaves as it is.
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    # Looker runs Liquid in labels and descriptions.
    if "{{" in escaped or "{%" in escaped:
        escaped = "{% raw %}" + escaped.replace("endraw", "end raw") + "{% endraw %}"
    return QuotedSyntaxToken(escaped)
