"""Dropping a review's schemas."""

import json
import re
from collections.abc import Iterable

from dagship import files
from dagship.engines.dbt.target import Target
from dagship.engines.review import Review

# Runs in a project of its own, so that it works whatever state the user's project is in.
_DROP_MACRO = """
{% macro drop_review(names, databases) %}
  {% for database in ([target.database] + databases) | unique %}
    {% set is_quoted = database and target.type not in ('duckdb', 'bigquery') %}
    {% for row in list_schemas(adapter.quote_as_configured(database, 'database') if is_quoted else database) %}
      {% set schema = row if row is string else row['name'] if 'name' in row.keys() else row[0] %}
      {% for name in names if ('_' ~ name ~ '_') in ('_' ~ schema | lower ~ '_') %}
        {% do adapter.drop_schema(api.Relation.create(database=database, schema=schema).quote(schema=true)) %}
        {% do print('dropped ' ~ schema) %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
{% endmacro %}
"""


def drop(target: Target, owners: Iterable[Review], databases: Iterable[str]) -> list[str]:
    project = target.folder / "drop"
    files.write(
        project / "dbt_project.yml",
        json.dumps({"name": "dagship_review", "profile": target.profile.name, "config-version": 2}),
    )
    files.write(project / "macros" / "drop_review.sql", _DROP_MACRO)
    arguments = json.dumps({"names": [review.name for review in owners], "databases": sorted(databases)})
    output = target.call("run-operation", "drop_review", "--args", arguments, "--print", project=project, quiet=True)
    return re.findall(r"^dropped (.+)$", output, re.MULTILINE)
