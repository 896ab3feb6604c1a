"""The base of every typed settings file, and the field types that they share."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar, get_args, get_origin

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

from dagship.config import pydantic_errors, times
from dagship.config.invalid import InvalidValue
from dagship.config.tree import NO, YES, Bare, Map, Nulls, free, leaves, locate, merge
from dagship.errors import BadInput, Problem, closest, did_you_mean, mistyped

_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})
_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})
# A key or a file whose name starts like this is the user's own, and may hold YAML anchors.
IGNORED_PREFIXES = (".", "x-")


def _airflow_id(value: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,249}", value) or ".." in value:
        raise InvalidValue(f'"{value}" is not an Airflow id', "Use at most 250 letters, digits, _, - and single dots.")
    return value


def _vars(value: Any) -> Any:
    """A var has no type to go by, so a bare `yes`, `no`, `on` or `off` is refused as ambiguous."""
    for path, item in leaves(value):
        if isinstance(item, Bare) and item.lower() in (YES | NO) - {"true", "false"}:
            meant = str(item.lower() in YES).lower()
            invalid = InvalidValue(f"{item} could be text or a yes/no value", f'Write "{item}" in quotes, or {meant}.')
            raise pydantic_errors.combined([(path, invalid)])
    return free(value)


def _words(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return [word.strip() for word in value.split(",") if word.strip()]


T = TypeVar("T")
OneOrMore = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
# A list, or one text with commas between its items.
Words = Annotated[list[str], BeforeValidator(_words), WithJsonSchema({"type": ["string", "array"]})]
# Text as it was typed. The schema lets editors accept `1.10` and `no`, which they do not read as text.
Text = Annotated[str, _SCALAR]
# A value of any shape, whose scalars are typed by `tree.free`.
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


class _WrongKey(NamedTuple):
    key: str
    invalid: InvalidValue
    # The known key that the user probably wanted.
    meant: str | None = None


class Section(BaseModel):
    # A model's validator is built at its first use, and its fields' docstrings are read only by `descriptions.py`.
    # Doing either on import would slow the start of every command.
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True, use_attribute_docstrings=False)

    # Keys beyond the fields that are handed on as they are.
    passes: ClassVar[frozenset[str]] = frozenset()
    # Whether any other key is handed on too, unless it looks like a typing mistake for a known one.
    is_open: ClassVar[bool] = False

    @classmethod
    def spellings(cls) -> dict[str, list[str]]:
        """The keys that may be written for each field, by the field's name."""
        spellings = {}
        for name, field in cls.model_fields.items():
            if isinstance(field.validation_alias, AliasChoices):
                spellings[name] = [str(choice) for choice in field.validation_alias.choices]
            else:
                spellings[name] = [name]
        return spellings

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
            value = _respelled(annotation, copy.pop(below[0]), upper[name])
            copy.put(name, value, lower.at[below[0]])
        return copy

    @model_validator(mode="wrap")
    @classmethod
    def _check_keys(cls, data: Any, handler: Any) -> Any:
        """Report wrong keys and wrong values together. A key that is `null` counts as not set."""
        if not isinstance(data, dict):
            return handler(data)
        wrong_keys = list(cls._wrong_keys(data))
        faults: list[pydantic_errors.Fault] = [((wrong.key,), wrong.invalid) for wrong in wrong_keys]
        try:
            section = handler({key: value for key, value in data.items() if value is not None})
        except ValidationError as error:
            meant_keys = {wrong.meant for wrong in wrong_keys}
            for item in error.errors():
                # A required key that is misspelled is one mistake, so it is not also reported as missing.
                if item["type"] == "missing" and item["loc"][-1] in meant_keys:
                    continue
                faults.append((item["loc"], pydantic_errors.explain(item)))
        if faults:
            raise pydantic_errors.combined(faults)
        return section

    @classmethod
    def _wrong_keys(cls, data: dict[str, Any]) -> Iterator[_WrongKey]:
        known = set(cls.passes)
        for names in cls.spellings().values():
            known.update(names)
            used = [name for name in names if name in data]
            if len(used) > 1:
                yield _WrongKey(used[1], InvalidValue(f'"{used[0]}" and "{used[1]}" are one setting', "Keep one."))
        for key in data:
            if key in known or key.startswith(IGNORED_PREFIXES):
                continue
            meant = mistyped(key, known) if cls.is_open else closest(key, known)
            if meant is None and cls.is_open:
                continue
            fix = did_you_mean(meant) or f"The keys here are {', '.join(sorted(known))}."
            yield _WrongKey(key, InvalidValue(f'unknown key "{key}"', fix), meant)

    @classmethod
    def read(cls, tree: Map) -> Self:
        """Validate `tree`. Every mistake in it is raised in one `BadInput`, each with its file and line."""
        try:
            return cls.model_validate(tree)
        except ValidationError as error:
            problems = []
            for item in error.errors():
                invalid = pydantic_errors.explain(item)
                problems.append(Problem(invalid.message, locate(tree, item["loc"]), invalid.fix))
            BadInput.raise_all(problems)
            raise

    def given(self, *leave: str) -> dict[str, Any]:
        """What the user set, under each field's own name, and what is handed on. The keys in `leave` are left out."""
        values = {name: getattr(self, name) for name in type(self).model_fields if name in self.model_fields_set}
        for key, value in (self.model_extra or {}).items():
            if not key.startswith(IGNORED_PREFIXES):
                values[key] = free(value)
        return {key: value for key, value in values.items() if key not in leave}


@cache
def _fields_to_respell(model: type[Section]) -> list[tuple[list[str], Any]]:
    """The spellings and type of each field that has several spellings, or may hold a field that has."""
    fields = []
    for name, names in model.spellings().items():
        annotation = model.model_fields[name].annotation
        if section_in(annotation) or len(names) > 1:
            fields.append((names, annotation))
    return fields


def section_in(annotation: Any) -> type[Section] | None:
    """The section that a type is or holds, such as `Secret` for `list[Secret] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    for argument in get_args(annotation):
        if section := section_in(argument):
            return section
    return None


def _respelled(annotation: Any, lower: Any, upper: Any) -> Any:
    section = section_in(annotation)
    if not (section and isinstance(lower, Map) and isinstance(upper, Map)):
        return lower
    if not any(get_origin(option) is dict for option in (annotation, *get_args(annotation))):
        return section.respelled(lower, upper)
    # The keys are the user's own names, and each holds a section.
    named = lower.only(lower)
    for name in lower.keys() & upper.keys():
        named[name] = _respelled(section, lower[name], upper[name])
    return named
