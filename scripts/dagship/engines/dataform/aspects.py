"""A hash of each aspect of a Dataform project, so that a review can tell what changed.

Every key of the compiled graph counts, known or not, but for the few that are named here.
"""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from dagship import files
from dagship.config import jinja
from dagship.config.settings import Settings
from dagship.engines import changes
from dagship.engines.base import STAND_IN
from dagship.engines.dataform import npm
from dagship.engines.dataform.graph import Table
from dagship.engines.dataform.project import DataformProject

Entry = Mapping[str, Any]

_FORMAT = "2"
_ACTION_SECTIONS = ("tables", "operations", "assertions", "declarations", "notebooks", "dataPreparations")
# Every review runs all unit tests, `targets` only lists the actions, and a graph with errors is refused.
_HARMLESS_SECTIONS = ("tests", "targets", "graphErrors")
# The CLI only reports an action's file, and a task selects actions by name, not by tag.
_HARMLESS_KEYS = ("fileName", "tags")
_SQL_KEYS = ("query", "queries", "incrementalQuery", "preOps", "postOps", "incrementalPreOps", "incrementalPostOps")
# The CLI sets these on a table once it is built. A column's policy tags are not among them: they can shut readers out.
_DESCRIBING = ("description", "bigqueryLabels", "metadata")
_DESCRIBING_A_COLUMN = ("path", "description", "displayName", "tags")


def of(compiled: Entry, project: DataformProject, settings: Settings) -> dict[str, dict[str, str]]:
    actions = [(section, action) for section in _ACTION_SECTIONS for action in compiled.get(section, ())]
    variables = compiled.get("projectConfig", {}).get("vars", {})
    unknown_vars = [name.encode() for name, value in variables.items() if STAND_IN in value]
    needs_scripts = unknown_vars or any("jitCode" in action for _, action in actions)
    scripts = _scripts(project) if needs_scripts else {}
    is_read_by_a_script = any(name in data for name in unknown_vars for data in scripts.values())
    shared_code = _hash(files.tree_hash(scripts), variables)
    aspects = {"": _of_project(compiled, project, settings)}
    for section, action in actions:
        own = _of_action(section, action)
        if settings.dataform.is_task_per_tag and section in ("tables", "operations"):
            # An action that gains a task is run for the first time.
            tags = set(action.get("tags", ()))
            own["whether a task runs it"] = _hash(bool(tags.intersection(settings.dataform.tags or tags)))
        source = project.sources.get(action.get("fileName", ""), b"")
        if "jitCode" in action or is_read_by_a_script or any(name in source for name in unknown_vars):
            # Its SQL is settled only in the task, so an edit may lie in a branch that the graph does not show.
            own["code"] = _hash(files.sha256(source), shared_code)
        aspects[str(msgspec.convert(action["target"], Table))] = own
    return aspects


def _of_project(compiled: Entry, project: DataformProject, settings: Settings) -> dict[str, str]:
    config = settings.dataform
    parts = {
        # A var with a plain value shows in the SQL of each action that uses it.
        "the project's settings": _without(compiled.get("projectConfig", {}), "vars"),
        "the vars that Airflow fills in": {
            name: value for name, value in config.vars.items() if jinja.AIRFLOW_EXPRESSION.search(value)
        },
        "the version of Dataform's core": compiled.get("dataformCoreVersion"),
        "the version of Dataform's CLI": npm.cli_version(project),
        "the timeouts": [config.compile_timeout, config.run_timeout],
        "environment variables": settings.task_envs,
        "other parts of Dataform's graph": _without(
            compiled, *_ACTION_SECTIONS, *_HARMLESS_SECTIONS, "projectConfig", "dataformCoreVersion"
        ),
    }
    return {changes.FORMAT: _FORMAT} | {name: _hash(value) for name, value in parts.items()}


def _of_action(section: str, action: Entry) -> dict[str, str]:
    descriptor = action.get("actionDescriptor", {})
    rest = _without(action, *_HARMLESS_KEYS, *_SQL_KEYS, "actionDescriptor", "dependencyTargets", "bigquery")
    columns = [column for column in descriptor.get("columns", ()) if _without(column, *_DESCRIBING_A_COLUMN)]
    return {
        "SQL": _hash([action.get(key) for key in _SQL_KEYS]),
        "config": _hash(
            section,
            rest,
            # The descriptor holds the labels too, and that is where the CLI reads them.
            _without(action.get("bigquery", {}), "labels"),
            _without(descriptor, *_DESCRIBING, "columns"),
            [(column.get("path"), _without(column, *_DESCRIBING_A_COLUMN)) for column in columns],
        ),
        "parents": _hash(sorted(json.dumps(parent, sort_keys=True) for parent in action.get("dependencyTargets", ()))),
        changes.DOCUMENTATION: _hash(
            [descriptor.get(key) for key in (*_DESCRIBING, "columns")], action.get("bigquery", {}).get("labels")
        ),
    }


def _scripts(project: DataformProject) -> dict[str, bytes]:
    """All that an action's JavaScript can load: the project's scripts and data, and its packages."""
    modules = npm.packages(project)
    own = {name: data for name, data in project.sources.items() if not name.endswith(".sqlx")}
    return own | {
        f"node_modules/{name}": files.read(path)
        for name, path in files.walk(modules, modules, {".bin", "@dataform"})
        if name.endswith((".js", ".json"))
    }


def _without(entry: Entry, *keys: str) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in keys}


def _hash(*values: object) -> str:
    return files.fingerprint(*values)[:12]
