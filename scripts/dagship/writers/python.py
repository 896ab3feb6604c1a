"""Values as Python source. Text only ever becomes a string literal."""

import keyword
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
        seconds = value.total_seconds()
        unit, size = next(
            pair
            for pair in (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 0))
            if not pair[1] or not seconds % pair[1]
        )
        return f"timedelta({unit}={seconds / (size or 1):.15g})"
    if isinstance(value, datetime):
        parts = [value.year, value.month, value.day, value.hour, value.minute, value.second]
        while len(parts) > 3 and not parts[-1]:
            parts.pop()
        return f"datetime({', '.join(map(str, parts))}, tzinfo=ZoneInfo({str(value.tzinfo)!r}))"
    if value is None or isinstance(value, bool | int):
        return repr(value)
    if isinstance(value, float):
        return repr(value) if value - value == 0 else f"float({str(value)!r})"
    raise TypeError(f"no Python literal for {type(value).__name__}")


def block(value: Any, indent: str = "") -> str:
    """On one line if it fits, else an item a line."""
    text = inline(value)
    if len(indent) + len(text) <= _WIDTH - 20 or not isinstance(value, Mapping | list | tuple):
        return text
    inner = indent + "    "
    if isinstance(value, Mapping):
        return (
            "{\n"
            + "".join(f"{inner}{inline(key)}: {block(item, inner)},\n" for key, item in value.items())
            + indent
            + "}"
        )
    return "[\n" + "".join(f"{inner}{block(item, inner)},\n" for item in value) + indent + "]"


def call(name: str, arguments: Mapping[str, Any], *positional: str) -> str:
    named = {
        key: value
        for key, value in arguments.items()
        if key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
    }
    rest = (
        [f"**{inline({key: arguments[key] for key in arguments if key not in named})}"]
        if len(named) < len(arguments)
        else []
    )
    text = f"{name}({', '.join([*positional, *(f'{key}={inline(value)}' for key, value in named.items()), *rest])})"
    if len(text) <= _WIDTH:
        return text
    lines = [*positional, *(f"{key}={block(value, '    ')}" for key, value in named.items()), *rest]
    return f"{name}(\n" + "".join(f"    {line},\n" for line in lines) + ")"
