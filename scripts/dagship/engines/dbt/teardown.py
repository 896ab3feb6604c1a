"""Listing and dropping a review's schemas."""

import json
from collections.abc import Iterable
from dataclasses import replace

from dagship import files
from dagship.engines.dbt import events
from dagship.engines.dbt.target import Target
from dagship.engines.guard.judge import Guard
from dagship.engines.review import Review

# This macro runs in a project of its own, so that it works whatever state the user's project is in.
_DROP_MACRO = """
{% macro drop_review(names, databases) %}
  {% for database in ([target.database] + databases) | unique %}
    {% set is_quoted = database and target.type not in ('duckdb', 'bigquery') %}
    {% for row in list_schemas(adapter.quote_as_configured(database, 'database') if is_quoted else database) %}
      {% set schema = row if row is string else row['name'] if 'name' in row.keys() else row[0] %}
      {% set padded = '_' ~ schema | lower ~ '_' %}
      {% if '_ci_' in padded %}{% do log('seen ' ~ schema, info=true) %}{% endif %}
      {% for name in names if ('_' ~ name ~ '_') in padded %}
        {% do adapter.drop_schema(api.Relation.create(database=database, schema=schema).quote(schema=true)) %}
        {% do log('dropped ' ~ schema, info=true) %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
{% endmacro %}
"""


def review_schemas(target: Target, databases: Iterable[str]) -> list[str]:
    """Return the schemas that are named like those of some review."""
    return _visit_schemas(target, (), databases, "seen")


def drop(target: Target, owners: Iterable[Review], databases: Iterable[str]) -> list[str]:
    return _visit_schemas(target, owners, databases, "dropped")


def _visit_schemas(target: Target, owners: Iterable[Review], databases: Iterable[str], label: str) -> list[str]:
    """Drop what `owners` own, and return the schemas that the macro reports under `label`."""
    project = target.folder / "drop"
    settings = {"name": "dagship_review", "profile": target.profile.name, "config-version": 2}
    files.write(project / "dbt_project.yml", json.dumps(settings))
    files.write(project / "macros" / "drop_review.sql", _DROP_MACRO)
    guard = Guard(tuple(owners))
    arguments = json.dumps({"names": [review.name for review in guard.reviews], "databases": sorted(databases)})
    guarded = replace(target, guard=guard).for_questions({})
    answer = guarded.call("run-operation", "drop_review", "--args", arguments, project=project, quiet=True)
    schemas = []
    for text in answer.texts(events.LOGGED, "msg"):
        reported, _, schema = text.partition(" ")
        if reported == label:
            schemas.append(schema)
    return schemas
