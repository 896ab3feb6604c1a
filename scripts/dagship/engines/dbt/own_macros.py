"""Running dagship's own macros, in a project of their own, so that the review's parse stays as it is."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dagship import files
from dagship.engines.dbt import events
from dagship.engines.dbt.target import Target

_FILES = ("live_tables.sql", "postgres_views.sql")


def call(target: Target, quoting: Mapping[str, Any], macro: str, **arguments: Any) -> list[str]:
    """Return what the macro logs. `quoting` is that of dbt_project.yml, whose Jinja is left to dbt."""
    project = target.folder / "own_macros"
    settings = {"name": "dagship_macros", "profile": target.profile.name, "config-version": 2, "quoting": quoting}
    files.write(project / "dbt_project.yml", json.dumps(settings))
    for name in _FILES:
        files.write(project / "macros" / name, Path(__file__).with_name(f"{name}.in").read_bytes())
    answer = target.for_questions({}).call(
        "run-operation", macro, "--args", json.dumps(arguments, ensure_ascii=False), project=project, quiet=True
    )
    return answer.texts(events.LOGGED, "msg")
