"""A model's view: a dimension for each column, and the measures."""

from collections.abc import Iterator, Mapping
from typing import Any

from dagship.config.shapes import shaped
from dagship.engines.dbt.manifest import Node
from dagship.errors import Where
from dagship.writers.lookml import names
from dagship.writers.lookml.columns import Column, Table
from dagship.writers.lookml.names import Claim, legal
from dagship.writers.lookml.syntax import Block, Value, checked_sql, inner_block, outer_block

_DAYS = ("date", "week", "month", "quarter", "year")
# A column of one of these types becomes a dimension group, which has a field for each timeframe.
_TIMEFRAMES = {
    "date": ("raw", *_DAYS),
    "timestamp": ("raw", "time", "hour", *_DAYS),
    "datetime": ("raw", "time", "hour", *_DAYS),
}
_DISPLAY_TEXTS = ("label", "group_label", "description", "value_format")


class View:
    def __init__(self, node: Node, where: Where, table: Table) -> None:
        self._node = node
        self._where = where
        self._table = table
        self._measure_claims: list[Claim] = []
        for column in table.columns:
            self._measure_claims += column.measures
        dimension_claims = [column.claim for column in table.columns if column.kind]
        self._names = names.assign(dimension_claims + self._measure_claims, where)
        self._taken = set(self._names.values())
        # A dimension group's name is no field. Each of its timeframes is one.
        groups = {self._names[column.claim] for column in table.columns if column.kind in _TIMEFRAMES}
        self._fields = self._taken - groups

    def text(self, name: str, label: str | None) -> str:
        blocks: list[Block] = []
        for column in self._table.columns:
            blocks += self._dimensions(column)
            for claim, given in column.measures.items():
                blocks.append(self._measure(claim, given, column))
        if not any(self._names[claim] == "count" for claim in self._measure_claims):
            blocks.append(self._row_count())
        parameters = {}
        if label:
            parameters["label"] = label
        parameters["sql_table_name"] = checked_sql(self._node.relation_name or self._node.location, self._where)
        return outer_block("view", name, parameters, blocks)

    def _dimensions(self, column: Column) -> Iterator[Block]:
        if column.kind is None:
            return
        name = self._names[column.claim]
        is_key = column.name == self._table.primary_key
        display = _display(column.dimension, names.label(column.claim, name))
        if column.kind in _TIMEFRAMES:
            yield self._dimension_group(name, column.kind, column.sql, display)
            if is_key:
                hidden_key = {"primary_key": "yes", "hidden": "yes", "sql": column.sql}
                yield inner_block("dimension", self._unused_name(f"{name}_key"), hidden_key)
        else:
            key = {"primary_key": "yes"} if is_key else {}
            yield inner_block("dimension", name, {**key, "type": column.kind, "sql": column.sql, **display})

    def _dimension_group(self, name: str, kind: str, sql: str, display: Mapping[str, str]) -> Block:
        # The column created_year takes the place of the timeframe `year` of the column created.
        timeframes = tuple(frame for frame in _TIMEFRAMES[kind] if f"{name}_{frame}" not in self._fields)
        parameters: dict[str, Value] = {"type": "time", "datatype": kind, "timeframes": timeframes, "sql": sql}
        if kind == "date":
            parameters["convert_tz"] = "no"
        return inner_block("dimension_group", name, {**parameters, **display})

    def _measure(self, claim: Claim, given: dict[str, Any], column: Column) -> Block:
        parameters: dict[str, Value] = {"type": legal(given["type"])}
        if given["type"] != "count":
            parameters["sql"] = checked_sql(given["sql"], self._where) if given.get("sql") else column.sql
        filters = []
        for item in shaped(given, "filters", list[dict[str, Any]], self._where):
            filters += [(self._filtered_field(field), str(expression)) for field, expression in item.items()]
        if filters:
            parameters["filters"] = tuple(filters)
        name = self._names[claim]
        return inner_block("measure", name, {**parameters, **_display(given, names.label(claim, name))})

    def _filtered_field(self, text: str) -> str:
        """A filter spells a field as the project does, and LookML may know that field by another name."""
        for claim, name in self._names.items():
            if claim.text == text:
                return name
        return legal(text)

    def _row_count(self) -> Block:
        is_count_taken = "count" in self._taken or "count" in map(legal, self._table.column_names)
        name = self._unused_name("row_count" if is_count_taken else "count")
        return inner_block("measure", name, {"type": "count"})

    def _unused_name(self, name: str) -> str:
        """A field that dagship adds gives way to the project's own fields."""
        return names.hashed(name, name, self._taken) if name in self._taken else name


def _display(given: Mapping[str, Any], default_label: str | None) -> dict[str, str]:
    """The parameters that say how Looker shows a field."""
    settings = {"label": default_label, **given}
    parameters = {key: str(settings[key]) for key in _DISPLAY_TEXTS if settings.get(key)}
    if settings.get("value_format_name"):
        parameters["value_format_name"] = legal(settings["value_format_name"])
    if settings.get("hidden") in (True, "yes"):
        parameters["hidden"] = "yes"
    return parameters
