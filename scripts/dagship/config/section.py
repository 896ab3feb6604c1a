"""The base of every typed settings file, and the field types that they share."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from dagship.config import times
from dagship.config.tree import NO, YES, Bare, Map, Nulls, free, leaves, locate, merge
from dagship.errors import BadInput, Problem, nearest, typo_hint

_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})
_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})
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


def _airflow_id(value: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,249}", value) or ".." in value:
        raise ValueError(f'"{value}" is not an Airflow id. Use at most 250 letters, digits, _, - and single dots.')
    return value


def _vars(value: Any) -> Any:
    for path, item in leaves(value):
        if isinstance(item, Bare) and item.lower() in (YES | NO) - {"true", "false"}:
            meant = str(item.lower() in YES).lower()
            raise _at(path, f'{item} could be text or a yes/no value. Write "{item}" in quotes, or {meant}.')
    return free(value)


def _at(path: tuple[str | int, ...], *messages: str) -> ValidationError:
    return ValidationError.from_exception_data("settings", [_detail(path, message) for message in messages])


def _detail(path: tuple[str | int, ...], message: str) -> InitErrorDetails:
    return {"type": PydanticCustomError("dagship", "{text}", {"text": message}), "loc": path, "input": None}


def _words(value: Any) -> Any:
    return [word.strip() for word in value.split(",") if word.strip()] if isinstance(value, str) else value


T = TypeVar("T")
OneOrMore = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Words = Annotated[list[str], BeforeValidator(_words), WithJsonSchema({"type": ["string", "array"]})]
Text = Annotated[str, _SCALAR]
Free = Annotated[Any, BeforeValidator(free)]
Vars = Annotated[dict[str, Any], BeforeValidator(_vars)]
Id = Annotated[str, AfterValidator(_airflow_id)]
Count = Annotated[int, Field(ge=0)]
Duration = Annotated[timedelta, PlainValidator(lambda value: times.duration(value)), _TEXT_OR_NUMBER]
Moment = Annotated[datetime, PlainValidator(times.moment), _TEXT_OR_NUMBER]
Zone = Annotated[str, AfterValidator(times.zone)]
Cadence = Annotated[
    str | timedelta | None, PlainValidator(times.schedule), WithJsonSchema({"type": ["string", "null"]})
]


def also(*names: str, default: Any = None) -> Any:
    """A field with several spellings."""
    return Field(default, validation_alias=AliasChoices(*names))


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True, use_attribute_docstrings=False)

    # Keys beyond the fields that are handed on as they are.
    passes: ClassVar[frozenset[str]] = frozenset()
    # Whether any other key is handed on too, unless it looks like a slip for a known one.
    is_open: ClassVar[bool] = False

    @classmethod
    def spellings(cls) -> dict[str, list[str]]:
        return {
            name: [str(choice) for choice in alias.choices]
            if isinstance(alias := field.validation_alias, AliasChoices)
            else [name]
            for name, field in cls.model_fields.items()
        }

    @classmethod
    def overlay(cls, lower: Map, upper: Map, nulls: Nulls = "remove") -> Map:
        """`upper` merged over `lower`. The spellings of a field count as one key, at every depth."""
        return merge(cls.respelled(lower, upper), upper, nulls)

    @classmethod
    def respelled(cls, lower: Map, upper: Map) -> Map:
        """A copy of `lower` that spells each key as `upper` does."""
        copy = lower.only(lower)
        for names, annotation in _fields_to_respell(cls):
            below = [name for name in names if name in lower]
            above = [name for name in names if name in upper]
            # Two spellings in `lower` stay as they are, so that reading it reports them.
            if len(below) != 1 or not above:
                continue
            # `limit: null` beside `limits: ...` first removes the old value, and then sets the new one.
            name = next((name for name in above if upper[name] is None), above[0])
            copy.put(name, _respelled(annotation, copy.pop(below[0]), upper[name]), lower.at[below[0]])
        return copy

    @model_validator(mode="wrap")
    @classmethod
    def _check_keys(cls, data: Any, handler: Any) -> Any:
        if not isinstance(data, dict):
            return handler(data)
        details = [_detail((key,), message) for key, message in cls._key_faults(data)]
        try:
            section = handler({key: value for key, value in data.items() if value is not None})
        except ValidationError as error:
            slips = " ".join(str(detail["type"]) for detail in details)
            details += [
                _detail(item["loc"], _describe(item))
                for item in error.errors()
                if not (item["type"] == "missing" and f'mean "{item["loc"][-1]}"' in slips)
            ]
        if details:
            raise ValidationError.from_exception_data("settings", details)
        return section

    @classmethod
    def _key_faults(cls, data: dict[str, Any]) -> Iterator[tuple[str, str]]:
        known = set(cls.passes)
        for names in cls.spellings().values():
            known.update(names)
            if len(used := [name for name in names if name in data]) > 1:
                yield used[1], f'"{used[0]}" and "{used[1]}" are one setting. Keep one.'
        for key in data:
            if key in known or key.startswith(("x-", ".")):
                continue
            hint = typo_hint(key, known) if cls.is_open else nearest(key, known)
            if hint or not cls.is_open:
                yield key, f'unknown key "{key}". {hint or "The keys here are " + ", ".join(sorted(known)) + "."}'

    @classmethod
    def read(cls, tree: Map) -> Self:
        try:
            return cls.model_validate(tree)
        except ValidationError as error:
            problems = []
            for item in error.errors():
                message, fix = re.split(r'\. (?=[A-Z])(?=[^"]*(?:"[^"]*"[^"]*)*$)|\.?$', item["msg"], maxsplit=1)
                problems.append(Problem(message, locate(tree, item["loc"]), fix))
            BadInput.raise_all(problems)
            raise

    def given(self, *leave: str) -> dict[str, Any]:
        """What the user set, under each field's own name, and what is handed on."""
        fields = {name: getattr(self, name) for name in type(self).model_fields if name in self.model_fields_set}
        extras = {
            key: free(value) for key, value in (self.model_extra or {}).items() if not key.startswith(("x-", "."))
        }
        return {key: value for key, value in (fields | extras).items() if key not in leave}


@cache
def _fields_to_respell(model: type[Section]) -> list[tuple[list[str], Any]]:
    """The spellings and type of each field that has several spellings, or may hold a field that has."""
    return [
        (names, annotation)
        for name, names in model.spellings().items()
        if _section_in(annotation := model.model_fields[name].annotation) or len(names) > 1
    ]


def _section_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _respelled(annotation: Any, lower: Any, upper: Any) -> Any:
    section = _section_in(annotation)
    if not (section and isinstance(lower, Map) and isinstance(upper, Map)):
        return lower
    if not any(get_origin(option) is dict for option in (annotation, *get_args(annotation))):
        return section.respelled(lower, upper)
    # The keys are the user's own names, and each holds a section.
    named = lower.only(lower)
    named.update({name: _respelled(section, lower[name], upper[name]) for name in lower.keys() & upper.keys()})
    return named


def _describe(error: ErrorDetails) -> str:
    kind, context = error["type"], error.get("ctx", {})
    key = next((step for step in reversed(error["loc"]) if isinstance(step, str)), "this")
    if kind == "dagship":
        return error["msg"]
    if kind == "value_error":
        return str(context["error"])
    if kind == "missing":
        return f'"{key}" is missing. Add it.'
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        return f'"{key}" must be {context["expected"]}. {nearest(str(error["input"]), choices)}'.strip()
    if kind in _EXPECTED:
        return f'"{key}" must be {_EXPECTED[kind]}.'
    return f'"{key}": {error["msg"].replace("Input should", "it must")}.'
