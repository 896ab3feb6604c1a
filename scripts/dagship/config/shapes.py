"""The form of values that people type into dbt's files, which no settings model reads."""

from typing import Any, TypeVar

import msgspec

from dagship.errors import BadInput, Where

T = TypeVar("T")


def shaped(values: Any, key: str, kind: type[T], where: Where) -> T:
    """`values[key]` as `kind`, which is a list, a mapping or text. One that is not set is empty."""
    try:
        return msgspec.convert(values[key], kind) if values.get(key) else kind()
    except msgspec.ValidationError as error:
        raise BadInput(f'"{key}" has the wrong form: {error}', where, "Check its indentation and dashes.") from None
