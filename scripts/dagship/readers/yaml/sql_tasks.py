"""A job's task with `sql` and no operator: it runs on the job's warehouse."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from dagship import files
from dagship.config import times
from dagship.config.jobs import ClientCloud
from dagship.config.relative_dates import Relative
from dagship.config.tree import Map
from dagship.errors import BadInput, Problem

_BIGQUERY = "airflow.providers.google.cloud.operators.bigquery.BigQueryInsertJobOperator"
_SNOWFLAKE = "airflow.providers.common.sql.operators.sql.SQLExecuteQueryOperator"
_DESTINATION = "destination_table"
_DATE_SUFFIX = r"\{\{ *(ds|ts)_nodash *\}\}"
# These match one part of a table's name. BigQuery allows hyphens, but two in a row would start an SQL comment.
_BIGQUERY_NAME = r"(?!.*--)[\w-]+"
_SNOWFLAKE_NAME = r"[\w$]+"


def as_operator(cloud: ClientCloud | None, root: Path, data: Map) -> Map:
    """Replace `sql` and `destination_table` with an operator and its arguments. The task's own keys win."""
    where = data.at["sql"]
    if cloud is None:
        raise BadInput(
            "a task with only `sql` needs a warehouse", where, "Add client_cloud to global.yml, or name an operator."
        )
    sql = data["sql"]
    if not isinstance(sql, str) or not sql.strip():
        raise BadInput('"sql" must be text', where)
    if re.fullmatch(r"[\w./-]+\.sql", sql):
        path = where.path.parent / sql
        files.require_inside(path, root)
        if not path.is_file():
            raise BadInput(f"there is no file {sql} beside this task", where)
        sql = files.read_text(path).replace("\r\n", "\n")
    if _DESTINATION in data:
        sql = f"{_create_table(cloud, data)} AS\n{sql}"
    task = data.without("sql", _DESTINATION)
    for key, value in _arguments(cloud, str(sql)).items():
        if key not in task:
            task.put(key, value, where)
    return task


def outside_environment(data: Map, environment: Map) -> Iterator[Problem]:
    """Places that a task spells out, though the environment's `client_cloud` names another.

    `data` still has its references. A place that comes from one can differ by environment, so it is left alone.
    """
    if "operator" in data or "sql" not in data:
        return
    for key, place, cloud_key in _named_places(data):
        if place and "${" not in str(place) and environment.get(cloud_key, place) != place:
            yield Problem(
                f'this task names "{place}", but this environment\'s {cloud_key} is "{environment[cloud_key]}"',
                data.at[key],
                "Leave it out, or take it from a var that each environment sets, as in ${ vars.name }.",
            )


def _named_places(data: Map) -> Iterator[tuple[str, Any, str]]:
    """Yield a key of the task, the place that it names, and the key of `client_cloud` that this place replaces."""
    yield "project_id", data.get("project_id"), "project_id"
    yield "gcp_conn_id", data.get("gcp_conn_id"), "db_conn_id"
    yield "conn_id", data.get("conn_id"), "db_conn_id"
    # References are emptied first, because a dot inside one does not separate the parts of the table's name.
    parts = re.sub(r"\$\{.*?\}", "${}", str(data.get(_DESTINATION, ""))).split(".")
    if len(parts) >= 2:
        yield _DESTINATION, parts[-2], "dataset_id"
        yield _DESTINATION, parts[-2], "schema"
    if len(parts) >= 3:
        yield _DESTINATION, parts[-3], "project_id"
        yield _DESTINATION, parts[-3], "database"


def _arguments(cloud: ClientCloud, sql: str) -> dict[str, Any]:
    if cloud.db_engine == "snowflake":
        return {
            "operator": _SNOWFLAKE,
            "conn_id": cloud.db_conn_id,
            "sql": sql,
            "hook_params": {"database": cloud.database, "schema": cloud.schema_},
            "split_statements": True,
            "autocommit": True,
        }
    query = {
        "query": sql,
        "useLegacySql": False,
        "defaultDataset": {"projectId": cloud.project_id, "datasetId": cloud.dataset_id},
    }
    return {
        "operator": _BIGQUERY,
        "gcp_conn_id": cloud.db_conn_id,
        "project_id": cloud.project_id,
        "location": cloud.db_location,
        "configuration": {"query": query},
    }


def _create_table(cloud: ClientCloud, data: Map) -> str:
    if cloud.db_engine != "bigquery":
        table = _full_name(data, _SNOWFLAKE_NAME, defaults=[cloud.database, cloud.schema_])
        return f"CREATE OR REPLACE TABLE {table}"
    table = _full_name(data, _BIGQUERY_NAME, defaults=[cloud.project_id, cloud.dataset_id])
    statement = f"CREATE OR REPLACE TABLE `{table}`"
    if cloud.table_expiration:
        statement += f" OPTIONS (expiration_timestamp = {_expiry(cloud.table_expiration, cloud.timezone)})"
    return statement


def _full_name(data: Map, legal_part: str, defaults: list[str | None]) -> str:
    """The destination's name in three parts. `defaults` gives the first two, where the task leaves them out."""
    name = str(data[_DESTINATION])
    parts = name.split(".")
    is_legal = all(re.fullmatch(legal_part, re.sub(_DATE_SUFFIX, "0", part)) for part in parts)
    if len(parts) > 3 or not is_legal:
        raise BadInput(f'"{name}" is not a table\'s name', data.at[_DESTINATION], "Use letters, digits and _.")
    missing = defaults[: 3 - len(parts)]
    return ".".join(map(str, [*missing, *parts]))


def _expiry(date: datetime | Relative, zone: str) -> str:
    """A relative date is left for BigQuery to work out, so that it counts from when the task runs."""
    if isinstance(date, datetime):
        return f"TIMESTAMP '{times.in_zone(date, zone).isoformat()}'"
    moment = f"CURRENT_DATETIME('{zone}')"
    for unit, amount in date.steps:
        moment = f"DATETIME_ADD({moment}, INTERVAL {amount} {unit.upper().removesuffix('S')})"
    return f"TIMESTAMP({moment}, '{zone}')"
