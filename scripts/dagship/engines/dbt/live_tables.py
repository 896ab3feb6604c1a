"""Looking at the environment's own tables, and cloning them into a review."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from dagship import order
from dagship.engines.dbt import own_macros
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.engines.dbt.target import Target
from dagship.engines.review import Review

# A warehouse that cannot clone copies a table of up to this many rows. Of a larger one it copies the shape.
MOST_ROWS = 1_000_000
# `survey` gives one of these kinds to a relation that is not simply a table.
LARGE = "large"
VIEW = "view"
MATERIALIZED_VIEW = "materialized_view"
FUNCTION = "function"

Place = dict[str, str | None]

_MACROS = ("live_tables", "postgres_views")
_START_AFRESH = ("table", "view", MATERIALIZED_VIEW, "dynamic_table", "external", "table_function")
_READS_ITSELF = re.compile(
    r"\b(from|join)\s+\{\{-?\s*this\s*-?\}\}|\b(load|get)_relation\([^)]*\bthis\b", re.IGNORECASE
)


def keeps_state(node: Node, manifest: Manifest) -> bool:
    """Tell whether a run starts from what the run before has left. A custom materialization may."""
    if not node.is_built:
        return False
    if node.resource_type == FUNCTION or node.config.materialized == MATERIALIZED_VIEW:
        # dbt only refreshes a materialized view, and PostgreSQL replaces a function only by one of the same form.
        return manifest.metadata.adapter_type == "postgres"
    return node.config.materialized not in _START_AFRESH or _reads_its_last_table(node)


def _reads_its_last_table(node: Node) -> bool:
    code = node.raw_code or ""
    if node.config.materialized != "table" or "is_incremental" in code:
        return False
    # A post-hook sees the new table.
    for hook in node.config.post_hook:
        code = code.replace(hook["sql"], "")
    pre_hooks = [hook["sql"] for hook in node.config.pre_hook]
    return any(_READS_ITSELF.search(text) for text in (code, *pre_hooks))


@dataclass(frozen=True)
class LiveTables:
    # The review's target sends every statement.
    target: Target
    # This is the changed project, parsed for the environment. It says where production's next run builds each node.
    live: Manifest
    # This is `quoting` of dbt_project.yml, whose Jinja is left to dbt.
    quoting: Mapping[str, Any]

    def survey(self, keys: Iterable[str], *, counts_rows: bool) -> dict[str, str]:
        """Return the kind of each node's live relation. A node that has none is left out."""
        return self._survey(keys, counts_rows=counts_rows, replaced=[])

    def starting_points(self, keys: Collection[str], *, counts_rows: bool) -> dict[str, str]:
        """Return what `survey` does, without the materialized views that the next run makes anew."""
        nodes = self.live.nodes
        views = {key for key in keys if key in nodes and nodes[key].config.materialized == MATERIALIZED_VIEW}
        # PostgreSQL drops a materialized view along with a table or a view that it reads.
        replaced = [_place(node) for node in nodes.values() if _is_replaced(node)] if views else []
        kinds = {}
        for key, kind in self._survey(keys, counts_rows=counts_rows, replaced=replaced).items():
            if key not in views:
                kinds[key] = VIEW if kind == MATERIALIZED_VIEW else kind
            elif kind == MATERIALIZED_VIEW:
                kinds[key] = kind
        return kinds

    def _survey(self, keys: Iterable[str], *, counts_rows: bool, replaced: list[Place]) -> dict[str, str]:
        nodes = {key: _place(self.live.nodes[key]) for key in sorted(keys) if key in self.live.nodes}
        if not nodes:
            return {}
        lines = self._call("survey", nodes=nodes, most_rows=MOST_ROWS if counts_rows else None, replaced=replaced)
        # The macro logs "live <kind> <id>" for each relation that exists.
        reports = [line.split(" ", 2) for line in lines if line.startswith("live ")]
        return {key: kind for _, kind, key in reports}

    def clone(self, kinds: Mapping[str, str], review: Manifest, *, with_rows: bool) -> None:
        # Only on PostgreSQL does a view hold on to the table that it reads.
        replaced, above = self._dropped_first(kinds if self.target.profile.adapter == "postgres" else ())
        clones = []
        for key, kind in kinds.items():
            clones.append(
                {
                    "live": _place(self.live.nodes[key]),
                    "review": _place(review.nodes[key]),
                    "kind": kind,
                    "has_rows": with_rows and kind != LARGE,
                    "replaced_before": above.get(key, []),
                }
            )
        self._call("make_clones", clones=clones, replaced=replaced)

    def _dropped_first(self, keys: Collection[str]) -> tuple[list[Place], dict[str, list[int]]]:
        """Return the relations that a run replaces, and for each of `keys` the positions of those that lie above it."""
        nodes = self.live.nodes
        parents = self.live.parents()
        positions: dict[str, int] = {}
        above: dict[str, list[int]] = {}
        for key in keys:
            replaced = [other for other in order.reach(parents, [key]) if other in nodes and _is_replaced(nodes[other])]
            above[key] = [positions.setdefault(other, len(positions)) for other in sorted(replaced)]
        return [_place(nodes[key]) for key in positions], above

    def _call(self, macro: str, **arguments: Any) -> list[str]:
        return own_macros.call(self.target, _MACROS, macro, arguments, self.quoting)


def let_go(target: Target, review: Review) -> None:
    """Make sure that nothing in a review that stays open keeps production from changing its tables."""
    if target.profile.adapter == "postgres":
        own_macros.call(target, _MACROS, "let_go_of_live_tables", {"review": review.name})


def _is_replaced(node: Node) -> bool:
    is_refreshed = node.config.full_refresh is True and node.resource_type == "model"
    return node.is_built and (node.config.materialized in ("table", "view") or is_refreshed)


def _place(node: Node) -> Place:
    return {
        "resource_type": node.resource_type,
        "database": node.database,
        "schema": node.schema,
        "identifier": node.alias or node.name,
        "name": node.relation_name,
    }
