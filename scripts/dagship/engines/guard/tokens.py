"""SQL cut into statements and tokens, by each warehouse's own rules for quotes and comments.

Nothing is parsed, so SQL that no parser knows, or that has a mistake in it, still has tokens.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

Kind = Literal["word", "quoted", "string", "other"]

_WORD = r"(?:[A-Za-z_]|[^\x00-\x7f\s])(?:[\w$]++|[^\x00-\x7f\s])*+"
# A quote that is never closed runs to the end, and the warehouse then refuses the statement.
_DOUBLE_QUOTED = r'"(?:[^"]++|"")*+"?'
_ESCAPED = r"'(?:[^'\\]++|\\.|'')*+'?"
_POSTGRES = {
    "comment": r"--[^\n\r]*",
    "nested": r"/\*",
    # A string with escapes goes on, still with escapes, in a string on the next line.
    "string": rf"[eE]{_ESCAPED}(?:[ \t]*(?:--[^\n\r]*)?[\n\r](?:\s|--[^\n\r]*+)*+{_ESCAPED})*"
    r"|'(?:[^']++|'')*+'?|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)",
    "quoted": _DOUBLE_QUOTED,
}
_RULES = {
    "postgres": _POSTGRES,
    "duckdb": _POSTGRES,
    "snowflake": {
        "comment": r"(?:--|//)[^\n\r]*|/\*.*?(?:\*/|\Z)",
        "string": rf"{_ESCAPED}|\$\$.*?(?:\$\$|\Z)",
        "quoted": _DOUBLE_QUOTED,
        "chain": "->>",
    },
    "bigquery": {
        "comment": r"(?:--|\#)[^\n\r]*|/\*.*?(?:\*/|\Z)",
        "string": "|".join(rf"{quote}(?:\\.|[^\\])*?(?:{quote}|\Z)" for quote in ('"""', "'''", '"', "'")),
        "quoted": r"`(?:[^`\\]++|\\.)*+`?",
    },
}
WAREHOUSES = frozenset(_RULES)
_DEPTH = {"(": 1, ")": -1}
_COMMENT_MARK = re.compile(r"/\*|\*/")


class Token(NamedTuple):
    kind: Kind
    # A word is in lower case. Quoted text keeps its quotes, so that it never equals a keyword.
    text: str
    start: int
    end: int


class Name(NamedTuple):
    """A dotted name without its quotes, and where it stands in the SQL."""

    parts: tuple[str, ...]
    start: int
    end: int

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(part.lower() for part in self.parts)


@cache
def _pattern(warehouse: str) -> re.Pattern[str]:
    # A seed's rows are long runs of placeholders, and each run is read as one token.
    rules = _RULES[warehouse] | {"word": _WORD, "other": r"(?:\((?:%s,?|\?,?)++\),?)++|\d+|\S"}
    # The look ahead saves trying each rule on white space.
    return re.compile(r"(?=\S)(?:" + "|".join(f"(?P<{kind}>{rule})" for kind, rule in rules.items()) + ")", re.DOTALL)


def read(sql: str, warehouse: str) -> list[Token]:
    """This loop is most of what the guard costs, so it makes tokens without their constructor."""
    tokens: list[Token] = []
    new = tuple.__new__
    position = 0
    while True:
        for match in _pattern(warehouse).finditer(sql, position):
            kind = match.lastgroup
            start, position = match.span()
            if kind == "word":
                tokens.append(new(Token, (kind, match[0].lower(), start, position)))
            elif kind == "nested":
                # No pattern can count nested comments, so the search starts again after this one.
                position = _end_of_nested_comment(sql, position)
                break
            elif kind == "chain":
                # Snowflake's ->> chains two statements, so it counts as a semicolon.
                tokens.append(Token("other", ";", start, position))
            elif kind != "comment":
                tokens.append(new(Token, (kind, match[0], start, position)))
        else:
            return tokens


def _end_of_nested_comment(sql: str, position: int) -> int:
    depth = 1
    for mark in _COMMENT_MARK.finditer(sql, position):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return len(sql)


class Statement:
    """The tokens of one statement. A position past either end reads as empty text."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.texts = [token.text for token in tokens]

    def __getitem__(self, position: int) -> str:
        return self.texts[position] if 0 <= position < len(self.texts) else ""

    def after(self, position: int) -> "Statement":
        return Statement(self.tokens[position + 1 :])

    def skip(self, position: int, words: frozenset[str]) -> int:
        """The first position from here on that holds none of `words`. A word before a dot is part of a name."""
        while self[position] in words and self[position + 1] not in (".", "-"):
            position += 1
        return position

    def past_brackets(self, position: int) -> int:
        """The position after the brackets that open here, or this one if none do."""
        depth = 0
        while position < len(self.texts) and (depth or self[position] == "("):
            depth += _DEPTH.get(self[position], 0)
            position += 1
            if not depth:
                break
        return position

    def following(self, *words: str) -> list[int]:
        """The position after each run of `words`, except where it is an alias or the end of a dotted name."""
        if words[0] not in self.texts:
            return []
        return [
            position + len(words)
            for position, text in enumerate(self.texts)
            if text == words[0]
            and tuple(self.texts[position : position + len(words)]) == words
            and (self[position - 1] not in (".", ":") or self[position - 2].isdigit())
            and (self[position - 1] != "as" or self[position - 2] in ("as", "."))
        ]

    def name(self, position: int) -> tuple[Name | None, int]:
        """The name that starts here, if one does, and the position after it."""
        first = position
        parts: list[str] = []
        while position < len(self.tokens) and self.tokens[position].kind in ("word", "quoted"):
            text, position = self._part(position)
            # In BigQuery, one pair of backticks can hold several parts.
            if text.startswith("`"):
                parts += text.strip("`").split(".")
            else:
                parts.append(text)
            if self[position] != ".":
                return Name(tuple(parts), self.tokens[first].start, self.tokens[position - 1].end), position
            position += 1
        return None, position

    def dotted_names(self) -> Iterator[Name]:
        for position in range(len(self.texts)):
            if self[position + 1] == "." and self[position - 1] != "." and (name := self.name(position)[0]):
                yield name

    def _part(self, position: int) -> tuple[str, int]:
        text = self[position]
        position += 1
        if text.startswith('"'):
            return text[1:-1].replace('""', '"'), position
        # BigQuery takes hyphens in a project's name without quotes.
        while self._touches_previous(position) and ("-" in (self[position], text[-1]) or text[-1].isdigit()):
            if not re.fullmatch(r"[\w-]+", self[position]):
                break
            text += self[position]
            position += 1
        return text, position

    def _touches_previous(self, position: int) -> bool:
        return position < len(self.tokens) and self.tokens[position].start == self.tokens[position - 1].end


def statements(sql: str, warehouse: str) -> Iterator[Statement]:
    batch = Statement(read(sql, warehouse))
    texts = [*batch.texts, ";"]
    start = 0
    while start < len(texts):
        end = texts.index(";", start)
        if end > start:
            yield Statement(batch.tokens[start:end])
        # A semicolon inside brackets is a syntax error, so nothing after it runs.
        if texts[start:end].count("(") > texts[start:end].count(")"):
            return
        start = end + 1
