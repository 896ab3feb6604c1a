"""A tree with positions, from YAML's parser events, within limits."""

from pathlib import Path
from typing import Any, NamedTuple

import yaml
from yaml import events

from dagship.config.tree import Bare, Map, Seq
from dagship.errors import BadInput, Where

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 64
MAX_VALUES = 1_000_000
MAX_EXPANDED_BYTES = 4 * MAX_BYTES
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_TAG = "tag:yaml.org,2002:"


def needs_quotes(where: Where) -> BadInput:
    return BadInput("YAML reads a value that starts with { as a mapping", where, 'Put it in quotes: "{{ ... }}".')


class _Anchored(NamedTuple):
    """A value with an anchor, and what each alias of it counts towards the limits."""

    value: Any
    values: int
    size: int
    depth: int


class _Open:
    """A collection whose end has not been read yet."""

    __slots__ = ("anchor", "depth", "key", "key_where", "merges", "size_before", "value", "values_before")

    def __init__(self, value: Map | Seq, anchor: str | None, values_before: int, size_before: int) -> None:
        self.value = value
        self.anchor = anchor
        # The builder's totals when the collection began.
        self.values_before = values_before
        self.size_before = size_before
        # In a mapping, the key whose value comes next.
        self.key: str | None = None
        self.key_where = value.where
        # The values of `<<`. They are merged in at the end, because the mapping's own keys win.
        self.merges: list[Any] = []
        self.depth = 1


class Builder:
    """Builds from parser events, without recursion, so that limits hold before any work is done."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.documents = Seq(Where(path))
        self.stack = [_Open(self.documents, None, 0, 0)]
        self.anchors: dict[str, _Anchored] = {}
        # The number of values and of characters so far, with every alias counted as what it stands for.
        self.values = 0
        self.size = 0

    def build(self, text: str) -> Map:
        parser: Any = yaml.CBaseLoader(text)
        while event := parser.get_event():
            kind = type(event)
            where = Where(self.path, event.start_mark.line + 1)
            if kind is events.ScalarEvent:
                self._scalar(event, where)
            elif kind is events.MappingStartEvent or kind is events.SequenceStartEvent:
                self._count(where, 1, 0, 1)
                value = Map(where) if kind is events.MappingStartEvent else Seq(where)
                self.stack.append(_Open(value, event.anchor, self.values - 1, self.size))
            elif kind is events.MappingEndEvent or kind is events.SequenceEndEvent:
                self._close()
            elif kind is events.AliasEvent:
                self._alias(event.anchor, where)
        return self._only_document()

    def _scalar(self, event: Any, where: Where) -> None:
        text = value = event.value
        if event.tag and not event.tag.startswith(_TAG):
            raise BadInput(f"unknown YAML tag {event.tag}", where, "Put the text in quotes.")
        if not event.style and event.tag != _TAG + "str":
            value = None if text in _NULLS else Bare(text)
        self._count(where, 1, len(text), 0)
        if event.anchor:
            self.anchors[event.anchor] = _Anchored(value, values=1, size=len(text), depth=0)
        top = self.stack[-1]
        if top.key is None and type(top.value) is Map:
            top.key = text
            top.key_where = where
        else:
            self._add(value, where)

    def _alias(self, name: str, where: Where) -> None:
        if name not in self.anchors:
            raise BadInput(f'no anchor "{name}" is defined above', where, "Put text that starts with * in quotes.")
        value, values, size, depth = self.anchors[name]
        self._count(where, values, size, depth)
        self.stack[-1].depth = max(self.stack[-1].depth, depth + 1)
        self._add(value, where)

    def _count(self, where: Where, values: int, size: int, depth: int) -> None:
        """Add to the totals, and refuse the file if it passes a limit.

        This runs for every YAML value, so its callers pass no keywords, which are slower.
        """
        self.values += values
        self.size += size
        if self.values > MAX_VALUES or self.size > MAX_EXPANDED_BYTES:
            limit = f"{MAX_VALUES:,} values or {MAX_EXPANDED_BYTES >> 20} MiB"
            raise BadInput(f"with its aliases expanded the file passes {limit}", where, "Split it.")
        if len(self.stack) + depth > MAX_DEPTH + 1:
            raise BadInput(f"values are nested more than {MAX_DEPTH} deep", where, "Flatten them.")

    def _close(self) -> None:
        done = self.stack.pop()
        value = done.value
        for other in done.merges:
            if not isinstance(other, Map) or not isinstance(value, Map):
                raise BadInput("<< takes a mapping or a list of mappings", value.where)
            for key in other:
                if key not in value:
                    value.put(key, other[key], other.at[key])
        if done.anchor:
            self.anchors[done.anchor] = _Anchored(
                value, values=self.values - done.values_before, size=self.size - done.size_before, depth=done.depth
            )
        self.stack[-1].depth = max(self.stack[-1].depth, done.depth + 1)
        self._add(value, value.where)

    def _add(self, value: Any, where: Where) -> None:
        top = self.stack[-1]
        parent = top.value
        if isinstance(parent, Seq):
            parent.append(value)
            parent.at.append(where)
            return
        key = top.key
        top.key = None
        if key is None:
            if not isinstance(value, str):
                raise needs_quotes(where)
            top.key = str(value)
            top.key_where = where
        elif key == "<<":
            top.merges += value if isinstance(value, Seq) else [value]
        elif key in parent:
            raise BadInput(
                f'duplicate key "{key}"', top.key_where, f"It is also on line {parent.at[key].line}. Keep one."
            )
        else:
            parent[key] = value
            parent.at[key] = top.key_where

    def _only_document(self) -> Map:
        filled = [index for index, document in enumerate(self.documents) if document is not None]
        if not filled:
            return Map(Where(self.path))
        if len(filled) > 1:
            second = self.documents.at[filled[1]]
            raise BadInput("the file holds more than one YAML document", second, "Remove the --- between them.")
        value = self.documents[filled[0]]
        where = self.documents.at[filled[0]]
        if not isinstance(value, Map):
            raise BadInput("the file must hold `key: value` pairs", where, "Each colon needs a plain space after it.")
        return value
