"""Running dagship's own macros, in a project of their own, so that the review's parse stays as it is."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dagship import files
from dagship.engines.dbt import events
from dagship.engines.dbt.target import Target


def call(
    target: Target,
    sources: Sequence[str],
    macro: str,
    arguments: Mapping[str, Any],
    quoting: Mapping[str, Any] | None = None,
) -> list[str]:
    """Return what the macro logs.

    `sources` name the `.sql.in` files beside this one that it needs. `quoting` is that of dbt_project.yml, whose Jinja
    is left to dbt.
    """
    project = target.folder / sources[0]
    settings = {"name": "dagship_macros", "profile": target.profile.name, "config-version": 2, "quoting": quoting or {}}
    files.write(project / "dbt_project.yml", json.dumps(settings))
    for name in sources:
        files.write(project / "macros" / f"{name}.sql", Path(__file__).with_name(f"{name}.sql.in").read_bytes())
    answer = target.for_questions({}).call(
        "run-operation", macro, "--args", json.dumps(arguments, ensure_ascii=False), project=project, quiet=True
    )
    return answer.texts(events.LOGGED, "msg")
