"""dbt's own settings that dagship overrides. How dbt logs to the console stays the user's choice.

They are set through variables, which win over `flags:` in dbt_project.yml, and which a dbt that lacks one ignores.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

# This maps a variable's name, without `DBT_`, to its value. None takes the variable away.
Overrides = Mapping[str, str | None]

# Either of these variables makes dbt store the failures of every test.
STORE_FAILURES = ("DBT_STORE_FAILURES", "DBT_ENGINE_STORE_FAILURES")
# The artifacts are written, and they come from the files as they are now.
ALWAYS: Overrides = {"WRITE_JSON": "true", "PARTIAL_PARSE_FILE_DIFF": None, "PARTIAL_PARSE_FILE_PATH": None}
# A check covers the nodes that dagship names, with their rows, and defers only to the live release.
FOR_CHECKS: Overrides = {
    **ALWAYS,
    "INDIRECT_SELECTION": "eager",
    **dict.fromkeys(("RESOURCE_TYPES", "EXCLUDE_RESOURCE_TYPES", "EMPTY", "FULL_REFRESH", "INTROSPECT")),
    **dict.fromkeys(("DEFER", "DEFER_TO_STATE", "FAVOR_STATE", "FAVOR_STATE_MODE")),
    **dict.fromkeys(("STATE", "DEFER_STATE", "ARTIFACT_STATE_PATH")),
}


def for_questions(project_flags: Mapping[str, Any]) -> Overrides:
    """These suit a command whose answer is in its events: no warning is silenced or raised, and no macro prints."""
    # dbt refuses to have both settings, wherever each comes from.
    if project_flags.get("warn_error") is None:
        warnings = {"WARN_ERROR": None, "WARN_ERROR_OPTIONS": "{}"}
    else:
        warnings = {"WARN_ERROR": "false", "WARN_ERROR_OPTIONS": None}
    # With any other format, `ls` of dbt 1.8 prints its lines and makes no events of them.
    return {**FOR_CHECKS, **warnings, "LOG_FORMAT": "json", "PRINT": "false", "NO_PRINT": None}


def applied(env: Mapping[str, str], overrides: Overrides, root: Path, kept: Collection[str] = ()) -> dict[str, str]:
    """`kept` names the variables that the project reads with env_var(), which are never taken away."""
    result = dict(env)
    in_dotenv = dotenv(root)
    for flag, value in overrides.items():
        for name in {f"DBT_{flag}", f"DBT_ENGINE_{flag}"}.difference(kept):
            if name in in_dotenv:
                # dbt does not replace an empty variable with the file's value, and takes it as unset.
                result[name] = ""
            else:
                result.pop(name, None)
        if value is not None:
            result[f"DBT_{flag}"] = value
    return result


def dotenv(root: Path) -> Mapping[str, str | None]:
    """From 1.12 on, dbt loads the nearest .env file at or above the project."""
    for folder in (root, *root.parents):
        if (folder / ".env").is_file():
            from dotenv import dotenv_values

            with open(folder / ".env", encoding="utf-8", errors="replace") as file:
                return dotenv_values(stream=file, interpolate=False)
    return {}


def is_on(value: object) -> bool:
    """Whether dbt takes this value of a flag or of its variable as true."""
    return str(value).strip().lower() in ("1", "true", "t", "yes", "y", "on")
