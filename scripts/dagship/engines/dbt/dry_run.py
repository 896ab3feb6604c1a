"""A dbt project's statements, for BigQuery's dry run."""

from collections.abc import Collection, Mapping
from typing import Any

from dagship.config import jinja
from dagship.engines import google
from dagship.engines.bigquery import BigQuery, Statement
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.engines.dbt.program import Target
from dagship.errors import BadInput


def client(target: Target) -> BigQuery:
    """Signed in as the profile says."""
    fields = jinja.resolve(target.profile.fields, target.variables, target.profile.tree.where, target.env)
    if not (project := fields.get("execution_project") or fields.get("project") or fields.get("database")):
        raise BadInput("a dry run needs the profile's project", target.profile.tree.where, "Add `project`.")
    return BigQuery(project, fields.get("location"), google.from_profile(fields), fields.get("api_endpoint"))


def statements(manifest: Manifest, compiled: Mapping[str, Any], changed: Collection[str]) -> list[Statement]:
    found = []
    for key, sql in compiled.items():
        node = manifest.nodes.get(key)
        if (
            node
            and sql
            and (node.is_built or node.resource_type == "test")
            and not node.original_file_path.endswith(".py")
        ):
            upstream = _tables_read(node, manifest)
            text = (
                f"{node.config.sql_header}\n{sql}"
                if node.config.sql_header and "{" not in node.config.sql_header
                else sql
            )
            tables = [(parent.schema or "", parent.alias or parent.name) for parent in upstream]
            found.append(
                Statement(
                    key, manifest.where(node), [text], tables, any(parent.unique_id in changed for parent in upstream)
                )
            )
    return found


def _tables_read(node: Node, manifest: Manifest) -> list[Node]:
    keys = list(node.depends_on.nodes)
    for key in keys:
        if key in manifest.nodes and manifest.nodes[key].is_ephemeral:
            keys += set(manifest.nodes[key].depends_on.nodes).difference(keys)
    return [manifest.nodes[key] for key in keys if key in manifest.nodes and manifest.nodes[key].is_built]
