"""Values as Python source. Text only ever becomes a string literal."""

import keyword
import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

_WIDTH = 110


class Code(str):
    """Source that dagship wrote itself."""

    __slots__ = ()


def inline(value: Any) -> str:
    if type(value) is str:
        return repr(value)
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        return repr(str(value))
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{inline(key)}: {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, timedelta):
        return _timedelta(value)
    if isinstance(value, datetime):
        return _datetime(value)
    if value is None or isinstance(value, bool | int):
        return repr(value)
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else f"float({str(value)!r})"
    raise TypeError(f"no Python literal for {type(value).__name__}")


def _timedelta(value: timedelta) -> str:
    """A duration is written in the largest unit that divides it."""
    seconds = value.total_seconds()
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds % size == 0:
            return f"timedelta({unit}={seconds / size:.15g})"
    return f"timedelta(seconds={seconds:.15g})"


def _datetime(value: datetime) -> str:
    parts = [value.year, value.month, value.day, value.hour, value.minute, value.second]
    while len(parts) > 3 and parts[-1] == 0:
        parts.pop()
    return f"datetime({', '.join(map(str, parts))}, tzinfo=ZoneInfo({str(value.tzinfo)!r}))"


def block(value: Any, indent: str = "") -> str:
    """The value on one line if it fits, and otherwise with a line for each item."""
    text = inline(value)
    if len(indent) + len(text) <= _WIDTH - 20 or not isinstance(value, Mapping | list | tuple):
        return text
    inner = indent + "    "
    if isinstance(value, Mapping):
        lines = "".join(f"{inner}{inline(key)}: {block(item, inner)},\n" for key, item in value.items())
        return "{\n" + lines + indent + "}"
    lines = "".join(f"{inner}{block(item, inner)},\n" for item in value)
    return "[\n" + lines + indent + "]"


def call(name: str, arguments: Mapping[str, Any], *positional: str) -> str:
    """An argument whose key cannot be written as a keyword goes into a `**{...}` at the end."""
    named, others = {}, {}
    for key, value in arguments.items():
        if key.isascii() and key.isidentifier() and not keyword.iskeyword(key):
            named[key] = value
        else:
            others[key] = value
    unpacked = [f"**{inline(others)}"] if others else []

    keywords = [f"{key}={inline(value)}" for key, value in named.items()]
    one_line = f"{name}({', '.join([*positional, *keywords, *unpacked])})"
    if len(one_line) <= _WIDTH:
        return one_line
    keywords = [f"{key}={block(value, '    ')}" for key, value in named.items()]
    lines = "".join(f"    {argument},\n" for argument in [*positional, *keywords, *unpacked])
    return f"{name}(\n{lines})"
