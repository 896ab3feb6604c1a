"""A model's columns, from the warehouse's catalog and from what the project says about them."""

import re
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, NamedTuple

from dagship import log
from dagship.config.shapes import shaped
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.errors import BadInput, Where
from dagship.writers.lookml.names import Claim
from dagship.writers.lookml.syntax import checked_sql

# By LookML's type, the warehouses' types that it stands for.
_WAREHOUSE_TYPES = {
    "number": """int64 float64 numeric bignumeric number decimal int integer bigint smallint tinyint byteint hugeint float
        float4 float8 double real int2 int4 int8 serial bigserial money ubigint uinteger usmallint utinyint uhugeint""",
    "string": "string text varchar char character bpchar bytes binary varbinary bytea blob uuid time interval json jsonb variant enum geography",
    "yesno": "bool boolean",
    "date": "date",
    "timestamp": "timestamp timestamptz timestamp_ntz timestamp_ltz timestamp_tz timestamp_s timestamp_ms timestamp_ns",
    "datetime": "datetime",
}
_MEASURE_KEYS = ("measures", "measure", "metrics", "metric")

# By a model's id and a column's name in lower case, the names of the generic tests on that column.
Tests = Mapping[tuple[str, str], set[str]]


class Column(NamedTuple):
    name: str
    # This is LookML's type, or None where the column gets no dimension.
    kind: str | None
    sql: str
    # The dimension asks for its name with this claim, and takes its settings from `meta.dimension`.
    claim: Claim
    dimension: dict[str, Any]
    measures: dict[Claim, dict[str, Any]]


class Table(NamedTuple):
    columns: list[Column]
    # These include the columns that have no known type, which `columns` leaves out.
    column_names: Collection[str]
    primary_key: str | None


def tests_by_column(manifest: Manifest) -> Tests:
    tests: dict[tuple[str, str], set[str]] = {}
    for test in manifest.nodes.values():
        if test.column_name and test.attached_node and test.test_metadata:
            tests.setdefault((test.attached_node, test.column_name.lower()), set()).add(test.test_metadata.name)
    return tests


def read(node: Node, where: Where, catalog_entry: Mapping[str, Any] | None, *, quote: str, tests: Tests) -> Table:
    """`quote` is the character that the warehouse puts around a column's name."""
    described = node.described_columns()
    if catalog_entry is None:
        log.warn(f"{node.name} is not in the warehouse yet, so its view has only the columns with a data_type", where)
    if catalog_entry:
        types = {name: column["type"] for name, column in catalog_entry["columns"].items()}
    else:
        types = {name: column.get("data_type") for name, column in described.items()}
    described = _by_warehouse_name(described, types)
    primary_key = _primary_key(node, described, tests)
    columns = []
    for name, warehouse_type in types.items():
        if warehouse_type:
            columns.append(_column(name, warehouse_type, described.get(name, {}), node=node, where=where, quote=quote))
    return Table(columns, types.keys(), primary_key)


def _by_warehouse_name(described: Mapping[str, Any], warehouse_names: Collection[str]) -> dict[str, Any]:
    """The warehouse may spell a column in another case, and may have two that differ only in case."""
    by_lower_case = {name.lower(): name for name in sorted(warehouse_names)}
    respelled = {}
    for name, column in described.items():
        spelling = name if name in warehouse_names else by_lower_case.get(name.lower(), name)
        if spelling == name or spelling not in described:
            respelled[spelling] = column
    return respelled


def _primary_key(node: Node, described: Mapping[str, Any], tests: Tests) -> str | None:
    """The first column that is declared as the key, or else the first that is tested to be unique and not null."""
    for name, column in described.items():
        constraints = column.get("constraints") or ()
        if _meta(column).get("primary_key") or any(rule.get("type") == "primary_key" for rule in constraints):
            return name
    for name, column in described.items():
        if tests.get((node.unique_id, column["name"].lower()), set()) >= {"unique", "not_null"}:
            return name
    return None


def _column(
    name: str, warehouse_type: str, described: Mapping[str, Any], *, node: Node, where: Where, quote: str
) -> Column:
    meta = _meta(described)
    inherited = {"description": described.get("description")}
    dimension = inherited.copy()
    measures = {}
    if meta:
        dimension |= shaped(meta, "dimension", dict[str, Any], where)
        measures = {claim: inherited | given for claim, given in _measures(name, meta, node, where).items()}
    chosen_name = dimension.get("name")
    return Column(
        name=name,
        kind=_lookml_type(warehouse_type) if dimension.get("enabled", True) else None,
        sql=checked_sql(dimension.get("sql") or _reference(name, quote), where),
        claim=Claim(f'the column "{name}"', str(chosen_name or name), is_chosen=bool(chosen_name)),
        dimension=dimension,
        measures=measures,
    )


def _measures(column: str, meta: dict[str, Any], node: Node, where: Where) -> dict[Claim, dict[str, Any]]:
    measures = {}
    for key in _MEASURE_KEYS:
        for name, given in shaped(meta, key, dict[str, Any], where).items():
            if not isinstance(given, dict) or "type" not in given:
                raise BadInput(f'the measure "{name}" of {node.name} needs a type', where)
            measures[Claim(f'"{name}" in the {key} of "{column}"', name, is_chosen=True)] = given
    return measures


@cache
def _lookml_type(warehouse_type: str) -> str | None:
    """LookML has no type for an array or a record."""
    if "[" in warehouse_type:
        return None
    first_word = re.split(r"[ (<]", warehouse_type.lower())[0]
    for kind, words in _WAREHOUSE_TYPES.items():
        if first_word in words.split():
            return kind
    return None


def _reference(column: str, quote: str) -> str:
    # In BigQuery, a dot leads to a field of a record.
    parts = column.split(".") if quote == "`" else [column]
    return "${TABLE}." + ".".join(quote + part.replace(quote, quote * 2) + quote for part in parts)


def _meta(column: Mapping[str, Any]) -> dict[str, Any]:
    """dbt takes a column's `meta` both at its top and under `config`."""
    config = column.get("config") or {}
    return dict((column.get("meta") or {}) | (config.get("meta") or {}))
