"""`env_var()` and `var()` in a value, resolved in memory; and telling Airflow's Jinja from dbt's."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any

from dagship import secrets
from dagship.config import typed_secrets
from dagship.errors import BadInput, Where

# A call of `env_var`. The first group is the variable's name, and the second matches if a default follows.
ENV_VAR = re.compile(r"""env_var\(\s*\\?["']+([^"'\\]+)\\?["']+\s*(,)?""")
# A `{{ ... }}` that starts with a name from Airflow's template context. The group is the text between the braces.
AIRFLOW_EXPRESSION = re.compile(
    r"""\{\{-?\s*(\(*\s*(?:(?:ds|ds_nodash|ts|ts_nodash|ts_nodash_with_tz|data_interval_start|data_interval_end
    |logical_date|execution_date|next_ds|prev_ds|run_id|dag_run|dag|task|ti|task_instance|task_instance_key_str
    |params|macros|prev_\w+_success)\b(?!\s*\()|(?:var|conn)\s*[.\[])(?:(?!\}\}).){0,1000}?)\s*-?\}\}""",
    re.VERBOSE | re.DOTALL,
)
_REQUIRED: Any = object()


def map_text(value: Any, change: Callable[[str], Any]) -> Any:
    """`value` with `change` applied to every text in it."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    return value


def _render(text: str, context: Mapping[str, Any], where: Where | None) -> str:
    from jinja2 import StrictUndefined, TemplateError
    from jinja2.sandbox import SandboxedEnvironment

    environment = SandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
    # dbt's filters for types are accepted, and change nothing.
    environment.filters |= dict.fromkeys(("as_text", "as_bool", "as_number", "as_native"), lambda value: value)
    environment.filters |= {"ds": lambda time: f"{time:%Y-%m-%d}", "ts": datetime.isoformat}
    try:
        return environment.from_string(text).render(context)
    except (TemplateError, TypeError, ValueError, ArithmeticError) as error:
        raise BadInput(f"cannot fill in {text}: {error}", where) from None


def resolve(value: Any, variables: Mapping[str, Any], where: Where | None, env: Mapping[str, str] = os.environ) -> Any:
    def env_var(name: str, default: Any = _REQUIRED) -> Any:
        if name in env:
            if secrets.is_secret(name, env[name]):
                secrets.remember(env[name])
            return env[name]
        if default is _REQUIRED:
            raise BadInput(f"the environment variable {name} is not set", where, "Set it, or give env_var() a default.")
        return default

    def var(name: str, default: Any = _REQUIRED) -> Any:
        if name not in variables and default is _REQUIRED:
            raise BadInput(f'there is no var "{name}"', where, "Add it to `vars` in dbt.yml or ~/.dagship.yml.")
        return variables.get(name, default)

    def fill(text: str) -> str:
        if "{{" in text or "{%" in text:
            return _render(text, {"env_var": env_var, "var": var}, where)
        return text

    resolved = map_text(value, fill)
    # The value is about to be used, and whatever uses it may print it.
    typed_secrets.remember(resolved)
    return resolved


def outside_airflow(
    value: Any, day: date, stand_in: str | None, where: Where | None, params: Mapping[str, Any] | None = None
) -> Any:
    """Fill Airflow's expressions as a daily run for `day` would; those that need Airflow get `stand_in`.

    `params` are the DAG's defaults, which a scheduled run gets.
    """
    context = _daily_run_context(day, params or {})

    def fill(match: re.Match[str]) -> str:
        if stand_in is not None and re.search(r"\b(var|conn)\s*[.\[]", match[1]):
            return stand_in
        try:
            return _render(match[0], context, where)
        except BadInput:
            if stand_in is not None:
                return stand_in
            fix = "Set an Airflow Variable x as AIRFLOW_VAR_X, or give the var a value in ~/.dagship.yml."
            if re.search(r"\bparams\b", match[1]):
                fix = "Give the parameter a default under dag.params in airflow.yml."
            raise BadInput(f"only Airflow can fill in {match[0]}", where, fix) from None

    return map_text(value, lambda text: AIRFLOW_EXPRESSION.sub(fill, text))


def _daily_run_context(day: date, params: Mapping[str, Any]) -> dict[str, Any]:
    """The part of Airflow's template context that can be made up without Airflow."""
    start = datetime(day.year, day.month, day.day, tzinfo=UTC)
    variables = {}
    for name, text in os.environ.items():
        if name.startswith("AIRFLOW_VAR_"):
            variables[name.removeprefix("AIRFLOW_VAR_").lower()] = text
    return {
        "ds": f"{day}",
        "ds_nodash": f"{day:%Y%m%d}",
        "ts": start.isoformat(),
        "ts_nodash": f"{start:%Y%m%dT%H%M%S}",
        "logical_date": start,
        "data_interval_start": start,
        "data_interval_end": start + timedelta(days=1),
        "run_id": f"dagship__{day}",
        "dag_run": {"conf": {}},
        "params": dict(params),
        "macros": {"timedelta": timedelta, "ds_add": lambda ds, days: f"{date.fromisoformat(ds) + timedelta(days)}"},
        "var": {"value": variables},
    }
