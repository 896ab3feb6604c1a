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
    to_send = statements(
        # A header is filled in while parsing, and only this parse had the real variables.
        compiler.load(target.output / "manifest.json"),
        compiled,
        compiler.compiled.manifest.nodes if changed is None else changed,
        tests_have_headers=bool(compiler.project.flags.get("require_sql_header_in_test_configs")),
    )
    return bigquery_dry_run.check(bigquery, to_send, compiler.settings.dbt) + unchecked


def _compile(
    target: Target, manifest: Manifest, chosen: set[str], changed: Collection[str] | None
) -> tuple[dict[str, Any], list[Result]]:
    """Return each node's SQL, and a result for each node whose macros query a table that is new or has changed."""
    remaining = set(chosen)
    unchecked: list[Result] = []
    while remaining:
        try:
            selection = builds.selection(manifest, remaining, may_be_everything=changed is None)
            target.call("compile", "--write-json", "--no-defer", *selection, quiet=True)
        except ServiceFailed as error:
            # dbt stops at the first node that it cannot compile.
            held_up = _held_up_by_upstream(error, manifest, remaining, changed)
            if not held_up:
                raise
            reason = f"cannot be checked: a macro queries an upstream table that is new or has changed. {error}"
            for key in sorted(held_up):
                unchecked.append(Result(key, "unchecked", manifest.where(manifest.nodes[key]), reason))
            remaining -= held_up
        else:
            items = json.loads((target.output / "run_results.json").read_bytes())["results"]
            return {item["unique_id"]: item.get("compiled_code") for item in items}, unchecked
    return {}, unchecked


def _held_up_by_upstream(
    error: ServiceFailed, manifest: Manifest, remaining: set[str], changed: Collection[str] | None
) -> set[str]:
    """Return the nodes of `remaining` that `error` stops, if a table that is out of date can explain it."""
    named = re.search(r"Database Error in \w+ (\S+) \(", str(error))
    if not named:
        return set()
    culprits = {key for key, node in manifest.nodes.items() if node.name == named[1]}
    parents = manifest.parents()
    out_of_date = {key for key in order.reach(parents, culprits) - culprits if manifest.nodes[key].is_built}
    if changed is not None:
        out_of_date.intersection_update(changed)
    if not out_of_date:
        return set()
    ephemeral = _parents_of_ephemeral(manifest)
    held_up = set()
    for key in remaining:
        # An ephemeral model is compiled as part of each node that reads it.
        if key in culprits or culprits & order.reach(ephemeral, parents[key]).intersection(ephemeral):
            held_up.add(key)
    return held_up


def _parents_of_ephemeral(manifest: Manifest) -> order.Edges:
    return {key: node.depends_on.nodes for key, node in manifest.nodes.items() if node.is_ephemeral}


def client(target: Target) -> BigQuery:
    """Return a client that is signed in as the profile says."""
    fields = jinja.resolve(target.profile.fields, target.variables, target.profile.tree.where, target.env)
    project = fields.get("execution_project") or fields.get("project") or fields.get("database")
    if not project:
        raise BadInput("a dry run needs the profile's project", target.profile.tree.where, "Add `project`.")
    return BigQuery(project, fields.get("location"), google.from_profile(fields), fields.get("api_endpoint"))


def statements(
    manifest: Manifest, compiled: Mapping[str, Any], changed: Collection[str], *, tests_have_headers: bool
) -> list[Statement]:
    ephemeral = _parents_of_ephemeral(manifest)
    to_send = []
    for key, code in compiled.items():
        node = manifest.nodes.get(key)
        if not (node and code and (node.is_built or node.resource_type == "test")):
            continue
        # A node also reads whatever its ephemeral parents read.
        read = map(manifest.nodes.get, sorted(order.reach(ephemeral, node.depends_on.nodes)))
        upstream = [parent for parent in read if parent and parent.is_built]
        sql, doubt = _as_dbt_sends(node, code, tests_have_headers)
        to_send.append(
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
    return to_send


def _as_dbt_sends(node: Node, code: str, tests_have_headers: bool) -> tuple[str, str]:
    """Return the SQL, and the reason why it may not be what dbt sends. The reason is empty if there is no doubt.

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
        if tests_have_headers:
            query = header + query
        return query, ""
    if kind not in _KNOWN_MATERIALIZATIONS:
        return header + code, f"only the materialization {kind} knows what it sends"
    if kind == "materialized_view":
        return code, ""
    if kind == "view":
        # A view cannot call a temporary function, so the query has to stand without those.
        if bigquery_script.is_only_temporary_functions(header):
            return code, ""
        return header + code, ""
    # The brackets make a closing semicolon the mistake that it is in production.
    return f"{_declaration(node, code)}{header}({code}\n)", ""


def _declaration(node: Node, code: str) -> str:
    """dbt declares _dbt_max_partition only where an incremental run goes through a temporary table."""
    config = node.config
    partition = config.partition_by
    if config.materialized != "incremental" or _MAX_PARTITION not in code or not isinstance(partition, dict):
        return ""
    replaces_partitions = config.incremental_strategy in ("insert_overwrite", "microbatch")
    has_temporary_table = config.on_schema_change not in (None, "ignore") or (
        replaces_partitions and (not config.partitions or partition.get("copy_partitions"))
    )
    if not has_temporary_table:
        return ""
    field = partition.get("field")
    data_type = str(partition.get("data_type", "date")).lower()
    if partition.get("time_ingestion_partitioning") and data_type != "date":
        data_type = "timestamp"
    latest = f"select max({field}) from {node.relation_name} where {field} is not null"
    return f"declare {_MAX_PARTITION} {data_type} default ({latest});\n"
