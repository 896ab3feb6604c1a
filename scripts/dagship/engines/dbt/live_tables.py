"""Looking at the environment's own tables, and cloning them into a review."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dagship import files
from dagship.engines.dbt import events
from dagship.engines.dbt.manifest import Manifest, Node
from dagship.engines.dbt.target import Target

# A warehouse that cannot clone copies a table of up to this many rows. Of a larger one it copies the shape.
MOST_ROWS = 1_000_000
# `survey` gives one of these kinds to a relation that is not simply a table.
LARGE = "large"
VIEW = "view"
MATERIALIZED_VIEW = "materialized_view"
FUNCTION = "function"

Place = dict[str, str | None]

_MACROS = Path(__file__).with_name("live_tables.sql.in")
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
        clones = []
        for key, kind in kinds.items():
            clones.append(
                {
                    "live": _place(self.live.nodes[key]),
                    "review": _place(review.nodes[key]),
                    "kind": kind,
                    "has_rows": with_rows and kind != LARGE,
                }
            )
        self._call("make_clones", clones=clones)

    def _call(self, macro: str, **arguments: Any) -> list[str]:
        """The macros have a project of their own, so that the review's parse stays as it is."""
        project = self.target.folder / "live_tables"
        settings = {
            "name": "dagship_live_tables",
            "profile": self.target.profile.name,
            "config-version": 2,
            "quoting": self.quoting,
        }
        files.write(project / "dbt_project.yml", json.dumps(settings))
        files.write(project / "macros" / "live_tables.sql", _MACROS.read_bytes())
        answer = self.target.for_questions({}).call(
            "run-operation", macro, "--args", json.dumps(arguments, ensure_ascii=False), project=project, quiet=True
        )
        return answer.texts(events.LOGGED, "msg")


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
