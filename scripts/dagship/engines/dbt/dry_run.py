"""A dbt project's statements, for BigQuery's dry run."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from dagship import order
from dagship.config import jinja
from dagship.engines import bigquery_dry_run, bigquery_script
from dagship.engines.bigquery import BigQuery
from dagship.engines.bigquery_dry_run import Statement
from dagship.engines.dbt import builds
from dagship.engines.dbt.compiler import Compiler
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.engines.dbt.target import Target
from dagship.errors import BadInput, ServiceFailed
from dagship.results import Result
from dagship.system import google

_KNOWN_MATERIALIZATIONS = {"table", "view", "materialized_view", "incremental", "snapshot", "test"}
_MAX_PARTITION = "_dbt_max_partition"


def check(compiler: Compiler, chosen: set[str], changed: Collection[str] | None) -> list[Result]:
    """`changed` names the nodes whose live tables are out of date. It is None where everything is checked."""
    target = compiler.warm().guarded(compiler.settings.dbt)
    bigquery = client(target)
    compiled, unchecked = _compile(target, compiler.compiled.manifest, chosen, changed)
    if not compiled:
        return unchecked
    made = statements(
        # A header is filled in while parsing, and only this parse had the real variables.
        compiler.load(target.output / "manifest.json"),
        compiled,
        compiler.compiled.manifest.nodes if changed is None else changed,
        tests_have_headers=bool(compiler.project.flags.get("require_sql_header_in_test_configs")),
    )
    return bigquery_dry_run.check(bigquery, made, compiler.settings.dbt) + unchecked


def _compile(
    target: Target, manifest: Manifest, chosen: set[str], changed: Collection[str] | None
) -> tuple[dict[str, Any], list[Result]]:
    """Each node's SQL, and the nodes whose macros query a table that is not yet what this project makes of it."""
    parents = {key: node.depends_on.nodes for key, node in manifest.nodes.items()}
    remaining, unchecked = set(chosen), []
    while remaining:
        try:
            selection = builds.selection(manifest, remaining, may_be_everything=changed is None)
            target.call("compile", "--write-json", "--no-defer", *selection, quiet=True)
        except ServiceFailed as error:
            # dbt stops at the first node that it cannot compile.
            named = re.search(r"Database Error in \w+ (\S+) \(", str(error))
            culprits = {key for key in parents if named and manifest.nodes[key].name == named[1]}
            above = {key for key in order.reach(parents, culprits) - culprits if manifest.nodes[key].is_built}
            inlined = {key: parents[key] for key in parents if manifest.nodes[key].is_ephemeral}
            held_up = {key for key in remaining if key in culprits or culprits & _inlined_in(key, parents, inlined)}
            if not (held_up and (above if changed is None else above.intersection(changed))):
                raise
            reason = f"cannot be checked: a macro queries an upstream table that is new or has changed. {error}"
            unchecked += [
                Result(key, "unchecked", manifest.where(manifest.nodes[key]), reason) for key in sorted(held_up)
            ]
            remaining -= held_up
        else:
            items = json.loads((target.output / "run_results.json").read_bytes())["results"]
            return {item["unique_id"]: item.get("compiled_code") for item in items}, unchecked
    return {}, unchecked


def _inlined_in(key: str, parents: order.Edges, ephemeral: order.Edges) -> set[str]:
    return order.reach(ephemeral, parents[key]).intersection(ephemeral)


def client(target: Target) -> BigQuery:
    """Signed in as the profile says."""
    fields = jinja.resolve(target.profile.fields, target.variables, target.profile.tree.where, target.env)
    if not (project := fields.get("execution_project") or fields.get("project") or fields.get("database")):
        raise BadInput("a dry run needs the profile's project", target.profile.tree.where, "Add `project`.")
    return BigQuery(project, fields.get("location"), google.from_profile(fields), fields.get("api_endpoint"))


def statements(
    manifest: Manifest, compiled: Mapping[str, Any], changed: Collection[str], *, tests_have_headers: bool
) -> list[Statement]:
    inlined = {key: node.depends_on.nodes for key, node in manifest.nodes.items() if node.is_ephemeral}
    made = []
    for key, code in compiled.items():
        node = manifest.nodes.get(key)
        if not (node and code and (node.is_built or node.resource_type == "test")):
            continue
        read = map(manifest.nodes.get, sorted(order.reach(inlined, node.depends_on.nodes)))
        upstream = [parent for parent in read if parent and parent.is_built]
        sql, doubt = _as_dbt_sends(node, code, tests_have_headers)
        made.append(
            Statement(
                name=key,
                where=manifest.where(node),
                sql=[sql] if sql else [],
                upstream=[(parent.schema or "", parent.alias or parent.name) for parent in upstream],
                upstream_changed=any(parent.unique_id in changed for parent in upstream),
                is_view=node.config.materialized == "view",
                is_batched=node.config.incremental_strategy == "microbatch",
                doubt=doubt,
            )
        )
    return made


def _as_dbt_sends(node: Node, code: str, tests_have_headers: bool) -> tuple[str, str]:
    """The SQL, and why it may not be what dbt sends, if so.

    The query stands in the setting that dbt-bigquery's macros give it, less the CREATE or MERGE around it. A dry run of
    those needs the right to write, and a dataset that exists.
    """
    kind = node.config.materialized
    # dbt has filled in the header's Jinja while parsing, and sends the result as it is.
    header = f"{node.config.sql_header}\n" if node.config.sql_header else ""
    if node.original_file_path.endswith(".py"):
        return "", "it is written in Python"
    if node.resource_type == "function":
        return "", "a function's body is no query"
    if node.resource_type == "test":
        query = f"select {node.config.fail_calc} as failures from ({code}\n) dbt_internal_test"
        return (header + query if tests_have_headers else query), ""
    if kind not in _KNOWN_MATERIALIZATIONS:
        return header + code, f"only the materialization {kind} knows what it sends"
    if kind == "materialized_view":
        return code, ""
    if kind == "view":
        # A view cannot call a temporary function, so the query has to stand without those.
        return (code if bigquery_script.is_only_temporary_functions(header) else header + code), ""
    # The brackets make a closing semicolon the mistake that it is in production.
    return f"{_declaration(node, code)}{header}({code}\n)", ""


def _declaration(node: Node, code: str) -> str:
    """dbt declares _dbt_max_partition only where an incremental run goes through a temporary table."""
    config, partition = node.config, node.config.partition_by
    if config.materialized != "incremental" or _MAX_PARTITION not in code or not isinstance(partition, dict):
        return ""
    replaces_partitions = config.incremental_strategy in ("insert_overwrite", "microbatch")
    has_temporary_table = config.on_schema_change not in (None, "ignore") or (
        replaces_partitions and (not config.partitions or partition.get("copy_partitions"))
    )
    if not has_temporary_table:
        return ""
    field, data_type = partition.get("field"), str(partition.get("data_type", "date")).lower()
    if partition.get("time_ingestion_partitioning") and data_type != "date":
        data_type = "timestamp"
    latest = f"select max({field}) from {node.relation_name} where {field} is not null"
    return f"declare {_MAX_PARTITION} {data_type} default ({latest});\n"
