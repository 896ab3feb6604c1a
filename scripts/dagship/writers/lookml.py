"""LookML views and explores from dbt's models and catalog. `meta` follows dbt2looker's convention."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from dagship import log
from dagship.config.shapes import shaped
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.errors import BadInput, Where

_TYPES = {
    name: kind
    for kind, names in {
        "number": """int64 float64 numeric bignumeric number decimal int integer bigint smallint tinyint byteint hugeint float
            float4 float8 double real int2 int4 int8 serial bigserial money ubigint uinteger usmallint utinyint uhugeint""",
        "string": "string text varchar char character bpchar bytes binary varbinary bytea blob uuid time interval json jsonb variant enum geography",
        "yesno": "bool boolean",
        "date": "date",
        "timestamp": "timestamp timestamptz timestamp_ntz timestamp_ltz timestamp_tz timestamp_s timestamp_ms timestamp_ns",
        "datetime": "datetime",
    }.items()
    for name in names.split()
}
_DAYS = "date, week, month, quarter, year"
_TEXTS = ("label", "group_label", "description", "value_format")
_WORDS = ("value_format_name",)


def header(project: str) -> bytes:
    return f"# Written by dagship from the dbt project {project}. The next publish replaces this file.\n".encode()


def render(manifest: Manifest, catalog: Mapping[str, Any], connection: str) -> dict[str, bytes]:
    tested: dict[tuple[str, str], set[str]] = {}
    for test in manifest.nodes.values():
        if test.column_name and test.attached_node and test.test_metadata:
            tested.setdefault((test.attached_node, test.column_name.lower()), set()).add(test.test_metadata.name)
    models = {_name(node.table_name): node for node in manifest.own_models()}
    quote = "`" if manifest.metadata.adapter_type in ("bigquery", "databricks") else '"'
    found = {
        f"views/{manifest.project}/{name}.view.lkml": _View(
            node, manifest.where(node), catalog.get(node.unique_id), quote, tested
        ).text(name)
        for name, node in models.items()
    }
    explores = [_explore(name, node, manifest.where(node)) for name, node in models.items()]
    found[f"{manifest.project}.model.lkml"] = "\n".join(
        [f'connection: {_text(connection)}\ninclude: "/views/{manifest.project}/*.view.lkml"\n', *explores]
    )
    return {name: header(manifest.project) + text.encode() for name, text in found.items()}


def _name(text: object) -> str:
    return re.sub(r"[^a-z0-9_]", "_", str(text).lower())


def _text(value: object) -> str:
    """Looker runs Liquid in labels and descriptions."""
    text = str(value).replace("\\", "\\\\").replace('"', '\\"')
    return (
        f'"{{% raw %}}{text.replace("endraw", "end raw")}{{% endraw %}}"'
        if "{{" in text or "{%" in text
        else f'"{text}"'
    )


def _sql(value: object, where: Where) -> str:
    if ";;" in str(value):
        raise BadInput(
            "LookML has no way to write ;; inside SQL", where, "Remove it from the column's name or the model's meta."
        )
    return f"{value} ;;"


def _block(kind: str, name: str, fields: Mapping[str, str], indent: str = "  ") -> str:
    return (
        f"{indent}{kind}: {name} {{\n"
        + "".join(f"{indent}  {key}: {value}\n" for key, value in fields.items())
        + f"{indent}}}\n"
    )


def _shown(meta: Mapping[str, Any]) -> dict[str, str]:
    found = {key: _text(meta[key]) for key in _TEXTS if meta.get(key)} | {
        key: _name(meta[key]) for key in _WORDS if meta.get(key)
    }
    return found | ({"hidden": "yes"} if meta.get("hidden") in (True, "yes") else {})


def _explore(name: str, node: Node, where: Where) -> str:
    joins = []
    for join in shaped(node.all_meta, "joins", list[Any], where):
        if not isinstance(join, dict) or not {"join", "sql_on"} <= join.keys():
            raise BadInput(f"each of the joins of {node.name} needs `join` and `sql_on`", where)
        fields = {
            "type": _name(join.get("type", "left_outer")),
            "relationship": _name(join.get("relationship", "many_to_one")),
        }
        joins.append(_block("join", _name(join["join"]), fields | {"sql_on": _sql(join["sql_on"], where)}))
    return (
        f"explore: {name} {{\n"
        + (f"  description: {_text(node.description)}\n" if node.description else "")
        + "".join(joins)
        + "}\n"
    )


class _View:
    def __init__(
        self,
        node: Node,
        where: Where,
        built: Mapping[str, Any] | None,
        quote: str,
        tested: Mapping[tuple[str, str], set[str]],
    ) -> None:
        self.node, self.where, self.quote = node, where, quote
        self.described = {name.lower(): column for name, column in node.described_columns().items()}
        if built is None:
            log.warn(
                f"{node.name} is not in the warehouse yet, so its view has only the columns with a data_type", where
            )
        self.types = (
            {name: column["type"] for name, column in built["columns"].items()}
            if built
            else {column["name"]: column.get("data_type") for column in self.described.values()}
        )
        declared = [
            name
            for name, column in self.described.items()
            if _meta(column).get("primary_key")
            or any(rule.get("type") == "primary_key" for rule in column.get("constraints") or ())
        ]
        self.key = next(
            iter(
                declared
                or [
                    name
                    for name in self.described
                    if tested.get((node.unique_id, name), set()) >= {"unique", "not_null"}
                ]
            ),
            None,
        )

    def text(self, name: str) -> str:
        fields = [field for column, kind in self.types.items() if kind for field in self._fields(column, kind)]
        if not any(field.startswith("  measure: count {") for field in fields):
            fields.append(
                _block("measure", "row_count" if "count" in map(_name, self.types) else "count", {"type": "count"})
            )
        return (
            f"view: {name} {{\n  sql_table_name: {_sql(self.node.relation_name or self.node.location, self.where)}\n\n"
            + "\n".join(fields)
            + "}\n"
        )

    def _fields(self, column: str, warehouse_type: str) -> Iterator[str]:
        described = self.described.get(column.lower(), {})
        meta = _meta(described)
        own = {"description": described.get("description")} | shaped(meta, "dimension", dict[str, Any], self.where)
        name = _name(own.get("name") or column)
        # A dot is a field of a BigQuery record.
        parts = column.split(".") if self.quote == "`" else [column]
        sql = _sql(
            own.get("sql")
            or "${TABLE}."
            + ".".join(self.quote + part.replace(self.quote, self.quote * 2) + self.quote for part in parts),
            self.where,
        )
        kind = None if "[" in warehouse_type else _TYPES.get(re.split(r"[ (<]", warehouse_type.lower())[0])
        is_key = column.lower() == self.key
        if kind in ("date", "timestamp", "datetime") and own.get("enabled", True):
            frames = f"[raw, {_DAYS}]" if kind == "date" else f"[raw, time, hour, {_DAYS}]"
            yield _block(
                "dimension_group",
                name,
                {"type": "time", "datatype": kind, "timeframes": frames, "sql": sql}
                | ({"convert_tz": "no"} if kind == "date" else {})
                | _shown(own),
            )
            if is_key:
                yield _block("dimension", f"{name}_key", {"primary_key": "yes", "hidden": "yes", "sql": sql})
        elif kind and own.get("enabled", True):
            yield _block(
                "dimension", name, ({"primary_key": "yes"} if is_key else {}) | {"type": kind, "sql": sql} | _shown(own)
            )
        for key in ("measures", "measure", "metrics", "metric"):
            for measure, given in shaped(meta, key, dict[str, Any], self.where).items():
                if not isinstance(given, dict) or "type" not in given:
                    raise BadInput(f'the measure "{measure}" of {self.node.name} needs a type', self.where)
                fields = {"type": _name(given["type"])} | (
                    {}
                    if given["type"] == "count"
                    else {"sql": _sql(given["sql"], self.where) if given.get("sql") else sql}
                )
                filters = ", ".join(
                    f"{_name(field)}: {_text(value)}"
                    for item in shaped(given, "filters", list[dict[str, Any]], self.where)
                    for field, value in item.items()
                )
                yield _block(
                    "measure",
                    _name(measure),
                    fields
                    | ({"filters": f"[{filters}]"} if filters else {})
                    | _shown({"description": described.get("description")} | given),
                )


def _meta(column: Mapping[str, Any]) -> dict[str, Any]:
    return dict((column.get("meta") or {}) | ((column.get("config") or {}).get("meta") or {}))
