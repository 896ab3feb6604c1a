"""A dbt project's statements, for BigQuery's dry run."""

from collections.abc import Collection, Mapping
from typing import Any

from dagship import order
from dagship.config import jinja
from dagship.engines import google
from dagship.engines.bigquery import BigQuery
from dagship.engines.bigquery_dry_run import Statement
from dagship.engines.dbt.manifest import Manifest
from dagship.engines.dbt.target import Target
from dagship.errors import BadInput


def client(target: Target) -> BigQuery:
    """Signed in as the profile says."""
    fields = jinja.resolve(target.profile.fields, target.variables, target.profile.tree.where, target.env)
    if not (project := fields.get("execution_project") or fields.get("project") or fields.get("database")):
        raise BadInput("a dry run needs the profile's project", target.profile.tree.where, "Add `project`.")
    return BigQuery(project, fields.get("location"), google.from_profile(fields), fields.get("api_endpoint"))


def statements(manifest: Manifest, compiled: Mapping[str, Any], changed: Collection[str]) -> list[Statement]:
    found = []
    inlined = {key: node.depends_on.nodes for key, node in manifest.nodes.items() if node.is_ephemeral}
    for key, sql in compiled.items():
        node = manifest.nodes.get(key)
        if (
            node
            and sql
            and (node.is_built or node.resource_type == "test")
            and not node.original_file_path.endswith(".py")
        ):
            read = map(manifest.nodes.get, sorted(order.reach(inlined, node.depends_on.nodes)))
            upstream = [parent for parent in read if parent and parent.is_built]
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
