"""The environment variables and vars that a dbt process gets."""

import os
import re
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Any

from dagship import secrets
from dagship.config import dag_params, jinja, typed_secrets
from dagship.config.settings import Settings
from dagship.engines.base import PARSE_DAY, STAND_IN
from dagship.engines.dbt.profile import Profile
from dagship.errors import BadInput, Problem

# A process needs these variables from the machine in order to start at all.
_MACHINE = re.compile(
    r"PATH|HOME|LANG|TERM|TZ|TMPDIR|NO_COLOR|DO_NOT_TRACK|VIRTUAL_ENV|SYSTEMROOT|\w+_CA_BUNDLE"
    r"|(LC|LD|DYLD|SSL|XDG|PYENV|CONDA)_\w+|PYTHON\w+|DBT_(SEND_ANONYMOUS_USAGE_STATS|USE_COLORS)"
)


def filled_for_parsing(value: Any, settings: Settings | None = None) -> Any:
    """A parse can copy any value into the manifest, so it gets none that is a credential."""
    return _without_airflow(typed_secrets.with_stand_ins(value, STAND_IN), settings)


def _without_airflow(value: Any, settings: Settings | None) -> Any:
    defaults = typed_secrets.with_stand_ins(dag_params.defaults(settings), STAND_IN) if settings else {}
    return jinja.outside_airflow(value, PARSE_DAY, STAND_IN, None, defaults)


def filled_for_running(value: Any, settings: Settings, day: date | None = None) -> Any:
    """Airflow's dates stand for `day`. By default that is yesterday, the last day whose rows have all arrived."""
    if day is None:
        day = date.today() - timedelta(days=1)
    where = settings.where("dbt", "vars")
    filled = jinja.outside_airflow(value, day, None, where, dag_params.defaults(settings))
    typed_secrets.remember(filled)
    return filled


def _credentials(profile: Profile) -> set[str]:
    """Return the variables that say who is asking, be they secret or not."""
    logins = {each.name for each in profile.variables() if not each.is_in_place_field and each.is_in_login_field}
    return profile.secret_variables | logins


def _supplied_by_kubernetes(settings: Settings) -> set[str]:
    return {secret.deploy_target or "" for secret in settings.k8s.secrets if secret.deploy_type == "env"} - {""}


def _joined(settings: Settings, machine: dict[str, str], configured: dict[str, str]) -> dict[str, str]:
    """On a laptop the shell has the last word; elsewhere the environment's config has."""
    return configured | machine if settings.is_local else machine | configured


def for_running(settings: Settings, profile: Profile, used: Iterable[str], day: date | None = None) -> dict[str, str]:
    """Return the real environment. Credentials are this job's own, not the paths that a pod would have."""
    credentials = _credentials(profile)
    configured = {}
    for name, value in settings.task_envs.items():
        job_has_its_own = name in os.environ and (name in credentials or secrets.is_secret(name))
        if name != "GOOGLE_APPLICATION_CREDENTIALS" and not job_has_its_own:
            configured[name] = value
    # What only Airflow can fill in is a mistake only if dbt reads it.
    names_read = {*used, *profile.variable_names()}
    read_by_dbt = {name: configured[name] for name in names_read & configured.keys()}
    filled = _without_airflow(configured, settings) | filled_for_running(read_by_dbt, settings, day)
    env = _joined(settings, dict(os.environ), filled) | profile.credential_values()
    typed_secrets.remember(filled)
    for name in (profile.secret_variables | _supplied_by_kubernetes(settings)) & env.keys():
        secrets.remember(env[name])
    return env


def for_parsing(settings: Settings, profile: Profile, used: Iterable[str]) -> dict[str, str]:
    """Return what a task will see, with a stand-in for every secret. `used` names what the project's files read."""
    machine = {name: value for name, value in os.environ.items() if not name.startswith("DBT_ENV_CUSTOM_ENV_")}
    if settings.runs_from_image and not settings.is_local:
        named = profile.variable_names()
        machine = {name: value for name, value in machine.items() if name in named or _MACHINE.fullmatch(name)}
    env = _without_secrets(settings, profile, used, machine)
    credentials = _credentials(profile)
    fix = f"Set it, or add it to `envs` in config/{settings.env}/k8s.yml."
    problems = []
    for name, path, has_default, where in profile.variables():
        if name not in env and not has_default and name not in credentials:
            message = f'{name} is not set, and nothing stands in for "{path[-1]}", which is no credential'
            problems.append(Problem(message, where, fix))
    BadInput.raise_all(problems)
    return _completed(env, profile)


def for_image(settings: Settings, profile: Profile, used: Mapping[str, bool]) -> dict[str, str]:
    """The parse inside the image gets these, from config alone. `used` says of each name whether it is required."""
    names = used.keys() | profile.variable_names()
    required = [name for name in used if used[name]]
    env = dict.fromkeys(required, STAND_IN) | _without_secrets(settings, profile, used, machine={})
    return {name: value for name, value in sorted(_completed(env, profile).items()) if name in names}


def _without_secrets(
    settings: Settings, profile: Profile, used: Iterable[str], machine: dict[str, str]
) -> dict[str, str]:
    env = _joined(settings, machine, filled_for_parsing(settings.task_envs, settings))
    hidden = {name for name in (*env, *used) if secrets.is_secret(name, env.get(name, ""))}
    hidden |= _supplied_by_kubernetes(settings)
    hidden |= {each.name for each in profile.variables() if not each.has_default and secrets.is_secret(each.name)}
    # A place keeps its value, apart from a credential within it such as the token of `md:shop?motherduck_token=x`.
    places = {each.name for each in profile.variables() if each.is_in_place_field}
    for name in places & env.keys():
        env[name] = typed_secrets.with_stand_ins(env[name], STAND_IN)
    return env | dict.fromkeys((hidden - places) | profile.secret_variables, STAND_IN)


def _completed(env: dict[str, str], profile: Profile) -> dict[str, str]:
    """Give a stand-in to each variable that the profile needs. In a field that takes a number, the stand-in is 1."""
    for name, path, has_default, _ in profile.variables():
        is_missing = name not in env and not has_default
        if is_missing or env.get(name) == STAND_IN:
            env[name] = "1" if path[-1] in ("port", "threads") else STAND_IN
    return env
