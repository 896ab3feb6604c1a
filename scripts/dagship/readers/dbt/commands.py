"""The argv of each kind of dbt task."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dagship.config.execution import Bash
from dagship.config.settings import Settings
from dagship.graph import templating

_NOTHING_SELECTED = "NoNodesForSelectionCriteria"


@dataclass(frozen=True)
class Place:
    """Where a task finds dbt and the project."""

    executable: str
    folder: str
    arguments: tuple[str, ...]


def programs(
    settings: Settings, place: Place, version: tuple[int, ...], flags: Mapping[str, Any]
) -> dict[str, tuple[str, ...]]:
    """The command of each kind of unit, without the selection. `flags` are those of dbt_project.yml."""
    cosmos = settings.cosmos.operator_args
    start = _executable(settings, place)
    if cosmos:
        start += cosmos.dbt_cmd_global_flags
    start += _fail_on_nothing(version, flags)
    # dbt before 1.5 has no `empty`. With `cautious` it adds only tests that the task names anyway.
    only_named = ("--indirect-selection", "empty" if version >= (1, 5) else "cautious")
    common = place.arguments
    if settings.task_vars:
        common += ("--vars", templating.as_json(settings.task_vars))
    extra = tuple(cosmos.dbt_cmd_flags) if cosmos else ()
    refresh = ("--full-refresh",) if cosmos and cosmos.full_refresh else ()
    return {
        "build": (*start, "build", *common, *only_named, *extra, *refresh),
        "test": (*start, "test", *common, *only_named, *extra),
        "freshness": (*start, "source", "freshness", *common),
    }


def _executable(settings: Settings, place: Place) -> list[str]:
    script = settings.execution.execution_script
    if not settings.runs_from_image:
        script = settings.section("bash", Bash).execution_script or script
    if script:
        return shlex.split(script)
    for section in (settings.cosmos.operator_args, settings.cosmos.execution_config):
        if section and section.dbt_executable_path:
            return [section.dbt_executable_path, "--no-write-json"]
    return [place.executable, "--no-write-json"]


def _fail_on_nothing(version: tuple[int, ...], flags: Mapping[str, Any]) -> tuple[str, ...]:
    """The option that makes dbt fail when a selector matches nothing, where it would only warn.

    It replaces the project's own `warn_error_options`, so it repeats them.
    """
    if version < (1, 4) or flags.get("warn_error"):
        return ()
    options = dict(flags.get("warn_error_options") or {})
    key = "include" if version < (1, 8) or "include" in options else "error"
    errors = options.get(key, [])
    # Text in place of a list is "all" or "*", which covers this warning already.
    if not isinstance(errors, str):
        options[key] = [*(name for name in errors if name != _NOTHING_SELECTED), _NOTHING_SELECTED]
    for name in ("silence", "warn", "exclude"):
        if name in options:
            options[name] = [item for item in options[name] if item != _NOTHING_SELECTED]
    return "--warn-error-options", json.dumps(options)
