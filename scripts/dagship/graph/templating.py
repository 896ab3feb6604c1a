"""Text on its way through Airflow's Jinja."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from dagship.config.jinja import AIRFLOW_EXPRESSION, map_text

# What these expressions give needs no escaping in JSON.
_PLAIN_RESULT = re.compile(r"ds|ds_nodash|ts|ts_nodash|data_interval_(start|end)|logical_date")
# Jinja would change these: an opening delimiter, a last `{` that could become one, `\r`, and a last newline.
_JINJA = re.compile(r"\{(?=[{%#])|\{$|\r|\n$")


def as_json(values: Mapping[str, Any]) -> str:
    """Airflow's expressions are kept out of JSON's escaping, and what they give is escaped when it is known."""
    expressions: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        """Leave a number in the expression's place, between two private-use characters that JSON does not escape."""
        expressions.append(_inside_json(match[1]))
        return f"\ue000{len(expressions) - 1}\ue000"

    marked = map_text(dict(values), lambda text: AIRFLOW_EXPRESSION.sub(set_aside, text))
    text = json.dumps(marked, ensure_ascii=False, sort_keys=True)
    for index, expression in enumerate(expressions):
        text = text.replace(f"\ue000{index}\ue000", expression)
    return text


def _inside_json(expression: str) -> str:
    """An expression whose result can stand inside a JSON string."""
    if _PLAIN_RESULT.fullmatch(expression):
        return f"{{{{ {expression} }}}}"
    return f"{{{{ ((({expression}) ~ '') | tojson)[1:-1] }}}}"


def literal(text: str) -> str:
    """A template that renders as `text`."""
    return _JINJA.sub(lambda match: f"{{{{ {match[0]!r} }}}}", text)


def only_airflow(text: str) -> str:
    """A template in which Airflow fills its own expressions, and all else, dbt's Jinja too, stays as typed."""
    if "{" not in text and "\r" not in text and not text.endswith("\n"):
        return text
    # The split puts plain text at the even positions, and the inside of an expression at each odd one.
    pieces = AIRFLOW_EXPRESSION.split(text)
    return "".join(f"{{{{ {piece} }}}}" if index % 2 else literal(piece) for index, piece in enumerate(pieces))


def program(arguments: Iterable[str]) -> list[str]:
    """The shared part of an engine task's command comes from config, where Airflow's expressions are allowed."""
    return [only_airflow(argument) for argument in arguments]


def selection(arguments: Iterable[str]) -> list[str]:
    """A task's own part names nodes, and a node's name is never a template."""
    return [literal(argument) for argument in arguments]
