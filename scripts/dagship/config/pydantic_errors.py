"""Pydantic's errors in dagship's words, and dagship's errors in the form that Pydantic passes upward."""

import re
from collections.abc import Iterable

from pydantic import ValidationError
from pydantic_core import ErrorDetails, InitErrorDetails

from dagship.config.invalid import InvalidValue
from dagship.errors import nearest

# The keys and list indexes that lead to a value, and what is wrong with that value.
Fault = tuple[tuple[str | int, ...], InvalidValue]

# What a field wants, by the type of Pydantic's error.
_EXPECTED = {
    "string_type": "text",
    "bool_parsing": "yes or no",
    "bool_type": "yes or no",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
    "dict_type": "`key: value` pairs",
    "model_type": "`key: value` pairs",
    "list_type": "a list",
}


def combined(faults: Iterable[Fault]) -> ValidationError:
    """One error for a validator to raise. Pydantic puts the path of the validated value before each fault's path."""
    details: list[InitErrorDetails] = [
        {"type": "value_error", "loc": path, "input": None, "ctx": {"error": invalid}} for path, invalid in faults
    ]
    return ValidationError.from_exception_data("settings", details)


def explain(error: ErrorDetails) -> InvalidValue:
    kind = error["type"]
    context = error.get("ctx", {})
    if kind == "value_error":
        cause = context["error"]
        if isinstance(cause, InvalidValue):
            return cause
        # A library that a validator calls can raise a ValueError of its own.
        return InvalidValue(str(cause).removesuffix("."))

    key = next((step for step in reversed(error["loc"]) if isinstance(step, str)), "this")
    if kind == "missing":
        return InvalidValue(f'"{key}" is missing', "Add it.")
    if kind == "literal_error":
        # Pydantic gives the choices only as text: 'a', 'b' or 'c'.
        choices = re.findall(r"'([^']*)'", context["expected"])
        return InvalidValue(f'"{key}" must be {context["expected"]}', nearest(str(error["input"]), choices))
    if kind in _EXPECTED:
        return InvalidValue(f'"{key}" must be {_EXPECTED[kind]}')
    return InvalidValue(f'"{key}": {error["msg"].replace("Input should", "it must")}')
