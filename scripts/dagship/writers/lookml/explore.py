"""A model's explore, with the joins that its `meta` lists."""

from collections.abc import Mapping
from typing import Any

from dagship.config.shapes import shaped
from dagship.engines.dbt.manifest import Node
from dagship.errors import BadInput, Where
from dagship.writers.lookml import syntax
from dagship.writers.lookml.names import legal


def text(node: Node, where: Where, *, name: str, label: str | None, views_by_model: Mapping[str, str]) -> str:
    joins = []
    joined_views = {name}
    for join in shaped(node.all_meta, "joins", list[Any], where):
        if not isinstance(join, dict) or not {"join", "sql_on"} <= join.keys():
            raise BadInput(f"each of the joins of {node.name} needs `join` and `sql_on`", where)
        view = views_by_model.get(str(join["join"])) or legal(join["join"])
        if view in joined_views:
            raise BadInput(f"the explore of {node.name} would hold the view {view} twice", where, "Remove the join.")
        joined_views.add(view)
        joins.append(_join(view, join, where))
    parameters = {}
    if label:
        parameters["label"] = label
    if node.description:
        parameters["description"] = node.description
    return syntax.outer_block("explore", name, parameters, joins)


def _join(view: str, join: Mapping[str, Any], where: Where) -> syntax.Block:
    parameters = {
        "type": legal(join.get("type", "left_outer")),
        "relationship": legal(join.get("relationship", "many_to_one")),
        "sql_on": syntax.checked_sql(join["sql_on"], where),
    }
    return syntax.inner_block("join", view, parameters)
