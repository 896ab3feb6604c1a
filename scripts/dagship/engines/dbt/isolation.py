"""Where a dbt build would write, checked against a review."""

import re
from collections.abc import Iterable

from dagship.engines import review as reviews
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.engines.review import Location, Review

_FIX = (
    "Let its schema follow target.schema: see generate_schema_name and a snapshot's target_schema. "
    "If the macro goes by the target's name, set review_target in dbt.yml."
)


def check(review: Review, manifest: Manifest, chosen: Iterable[Node], stores_all_failures: bool) -> None:
    """Refuse a build whose nodes lie outside the review. Its statements are checked later, as they are sent."""
    written = []
    for node in chosen:
        if is_written(node, stores_all_failures):
            written.append(Location(node.unique_id, _place(node), manifest.where(node)))
    reviews.require_inside(review, manifest.metadata.adapter_type or "", written, _FIX)


def is_written(node: Node, stores_all_failures: bool) -> bool:
    return node.is_built or (node.resource_type == "test" and _stores_failures(node, stores_all_failures))


def _stores_failures(node: Node, by_default: bool) -> bool:
    if node.config.store_failures_as:
        return node.config.store_failures_as != "ephemeral"
    if node.config.store_failures is None:
        return by_default
    return bool(node.config.store_failures)


def _place(node: Node) -> str:
    if node.config.materialized == "external":
        # dbt-duckdb writes a file, and its default name does not depend on the schema.
        return re.sub(r"\W", "_", str(node.config.location or f"the file {node.alias}"))
    return node.schema or ""
