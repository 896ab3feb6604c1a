"""Writes the command and key references from the code. `make docs` runs it."""

import json
import typing

import typer

from dagship.cli.app import app
from dagship.config import descriptions, schemas
from dagship.config.section import section_in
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
        parts += [f"## {name}", command.help]
        if options:
            parts.append("\n".join(f"- `{_spelling(param)}`: {param.help}" for param in options))
    return "\n\n".join(parts) + "\n"


def _spelling(param):
    choices = "|".join(_choices(param.type_descriptor.annotation))
    names = " / ".join(name for name in (*param.opts, *param.secondary_opts) if name.startswith("-"))
    return f"{names} {param.metavar or choices}".strip()


def _choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    if typing.get_origin(annotation) is dict:
        # A literal in a mapping's type limits its keys, and is no choice for the setting itself.
        return []
    choices = []
    for inner in typing.get_args(annotation):
        choices += _choices(inner)
    return choices


def _default(field):
    if field.is_required():
        return "required"
    if field.default in (None, [], {}):
        return ""
    text = json.dumps(field.default, default=str).strip('"')
    return f"`{text}`"


def _rows(model, prefix, listed_under):
    """`listed_under` holds the key under which each section was first listed. Later keys refer to that one."""
    described = descriptions.of(model)
    for name, field in model.model_fields.items():
        spellings = ", ".join(f"`{prefix}{spelling}`" for spelling in model.spellings()[name])
        inner = section_in(field.annotation)
        notes = [described.get(name, "")]
        if choices := _choices(field.annotation):
            notes.append("One of " + ", ".join(f"`{choice}`" for choice in choices) + ".")
        if inner in listed_under:
            notes.append(f"Keys as in `{listed_under[inner]}`.")
        yield f"| {spellings} | {_default(field)} | {' '.join(notes)} |"
        if inner and inner not in listed_under:
            listed_under[inner] = prefix + name
            yield from _rows(inner, f"{prefix}{name}.", listed_under)
    if model.passes:
        yield f"| `{prefix}...` | | Also taken: {', '.join(sorted(model.passes))} |"


def keys():
    parts = [
        _NOTICE,
        "# Keys",
        "[Configuration](configuration.md#types) says how to write a duration, a date or a schedule. "
        "Where a key gives Airflow's default, your Airflow's own configuration may set another.",
    ]
    listed_under = {}
    for name, (model, patterns) in schemas.FILES.items():
        title = {"metadata": "METADATA.yml", "task": "A task file"}.get(name, f"{name}.yml")
        table = ["| Key | Default | Description |", "|---|---|---|", *_rows(model, "", listed_under)]
        parts += [f"## {title}", f"`{patterns[0]}`", "\n".join(table)]
    return "\n\n".join(parts) + "\n"


PAGES = {ROOT / "docs/commands.md": commands, ROOT / "docs/keys.md": keys}

if __name__ == "__main__":
    for path, page in PAGES.items():
        path.write_text(page())
