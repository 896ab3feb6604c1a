"""Writes the command and key references from the code. `make docs` runs it."""

import json
import typing

import typer

from dagship.cli.app import app
from dagship.config import schemas
from dagship.config.section import Section
from tests.rig.tools import ROOT

_NOTICE = "<!-- Written by `make docs`. -->"


def commands():
    parts = [
        _NOTICE,
        "# Commands",
        "Exit codes: 0 done; 1 a check failed; 2 bad input; 3 an outside service failed; 4 refused as unsafe.",
        "Each command works alone from a fresh checkout, and takes `--env` (default `local`) and `--project-dir`.",
    ]
    for name, command in typer.main.get_command(app).commands.items():
        options = [param for param in command.params if param.name not in ("env", "project_dir", "help")]
        lines = [f"- `{_spelling(param)}`: {param.help}" for param in options]
        parts += [f"## {name}", command.help, *(["\n".join(lines)] if lines else [])]
    return "\n\n".join(parts) + "\n"


def _spelling(param):
    choices = "|".join(_choices(param.type_descriptor.annotation))
    names = " / ".join(name for name in (*param.opts, *param.secondary_opts) if name.startswith("-"))
    return f"{names} {param.metavar or choices}".strip()


def _inner(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_inner, typing.get_args(annotation))), None)


def _choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for inner in typing.get_args(annotation) for choice in _choices(inner)]


def _rows(model, prefix, seen):
    for name, field in model.model_fields.items():
        spellings = model.spellings()[name]
        inner, choices = _inner(field.annotation), _choices(field.annotation)
        default = (
            "required"
            if field.is_required()
            else ""
            if field.default in (None, [], {})
            else f"`{json.dumps(field.default, default=str).strip(chr(34))}`"
        )
        notes = [
            field.description,
            choices and "One of " + ", ".join(f"`{choice}`" for choice in choices),
            inner in seen and f"Keys as in `{seen[inner]}`",
        ]
        text = ". ".join(filter(None, notes)).replace("<", "&lt;")
        yield f"| {', '.join(f'`{prefix}{spelling}`' for spelling in spellings)} | {default} | {text} |"
        if inner and inner not in seen:
            seen[inner] = prefix + name
            yield from _rows(inner, f"{prefix}{name}.", seen)
    if model.passes:
        yield f"| `{prefix}...` | | Also taken: {', '.join(sorted(model.passes))} |"


def keys():
    parts, seen = [_NOTICE, "# Keys"], {}
    for name, (model, patterns) in schemas.FILES.items():
        title = {"metadata": "METADATA.yml", "task": "A task file"}.get(name, f"{name}.yml")
        parts += [
            f"## {title}",
            f"`{patterns[0]}`",
            "\n".join(["| Key | Default | |", "|---|---|---|", *_rows(model, "", seen)]),
        ]
    return "\n\n".join(parts) + "\n"


PAGES = {ROOT / "docs/commands.md": commands, ROOT / "docs/keys.md": keys}

if __name__ == "__main__":
    for path, page in PAGES.items():
        path.write_text(page())
