"""The live tables of a Dataform project, and what takes their place in a review, since Dataform cannot defer."""

from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dagship import log
from dagship.engines.bigquery import BigQuery, Rejected, TableName
from dagship.engines.dataform.graph import Action, Compiled, Table

_PARALLEL = 8
_LAYOUTS = ("timePartitioning", "rangePartitioning", "clustering")


class LiveTables:
    def __init__(self, client: BigQuery, graph: Compiled) -> None:
        self.client = client
        self._graph = graph
        self._metadata: dict[str, dict[str, Any] | None] = {}

    def parents_of(self, keys: Collection[str]) -> set[str]:
        """The tables of the project that `keys` read, and that are not among them."""
        parents: set[str] = set()
        for key in keys:
            parents.update(self._graph.parents[key])
        return {parent for parent in parents.difference(keys) if self._graph.actions[parent].makes_table}

    def missing_above(self, keys: Collection[str]) -> set[str]:
        """The actions that `keys` read and that have no live table, and those that they need in turn."""
        missing: set[str] = set()
        while True:
            parents = self.parents_of({*keys, *missing})
            absent = {key for key in parents - self._survey(parents).keys() if self._graph.actions[key].runs}
            if not absent:
                return missing
            missing |= absent

    def with_state(self, keys: Iterable[str]) -> set[str]:
        """Those of `keys` whose next run can go another way because of the table that is there."""
        actions = {key: self._graph.actions[key] for key in keys if self._graph.actions[key].makes_table}
        return {key for key, metadata in self._survey(actions).items() if _has_state(key, actions[key], metadata)}

    def clone(self, keys: Collection[str], twins: Mapping[str, Action]) -> dict[str, str]:
        """Clone each live table to the place of its twin. Returns BigQuery's reason for each that it refused."""
        self._create_datasets(twins[key].target for key in keys)

        def refusal(key: str) -> str:
            try:
                self.client.clone(self._name(self._graph.actions[key].target), self._name(twins[key].target))
            except Rejected as error:
                return str(error) or "BigQuery gave no reason"
            return ""

        with ThreadPoolExecutor(_PARALLEL) as pool:
            return {key: reason for key, reason in zip(keys, pool.map(refusal, keys), strict=True) if reason}

    def stand_in(self, keys: Collection[str], twins: Mapping[str, Action]) -> None:
        """A table gets a clone, since operations may write to it and a view has no partitions. All else gets a view."""
        existing = self._survey(keys)
        tables = {key for key, metadata in existing.items() if _is_table(metadata)}
        refused = self.clone(tables, twins)
        for key, reason in refused.items():
            where = self._graph.where(self._graph.actions[key])
            message = f"{key} could not be cloned, so the review has a view of it and cannot write to it. {reason}"
            log.warn(message, where)
        not_tables = existing.keys() - tables
        self._create_datasets(twins[key].target for key in not_tables)
        for key in sorted(not_tables | refused.keys()):
            self.client.create_view(self._name(twins[key].target), f"select * from `{key}`")

    def _survey(self, keys: Collection[str]) -> dict[str, dict[str, Any]]:
        """The metadata of those of `keys` that have a live table or view. Each is asked for once."""
        unknown = [key for key in keys if key not in self._metadata]
        with ThreadPoolExecutor(_PARALLEL) as pool:
            self._metadata.update(zip(unknown, pool.map(self._look_up, unknown), strict=True))
        existing = {}
        for key in keys:
            metadata = self._metadata[key]
            if metadata is not None:
                existing[key] = metadata
        return existing

    def _look_up(self, key: str) -> dict[str, Any] | None:
        try:
            return self.client.table(self._name(self._graph.actions[key].target))
        except Rejected:
            # It may exist. The attempt to clone it will then say what is wrong.
            return {"type": "TABLE"}

    def _create_datasets(self, tables: Iterable[Table]) -> None:
        for project, dataset in sorted({self._name(table)[:2] for table in tables}):
            self.client.create_dataset(project, dataset)

    def _name(self, table: Table) -> TableName:
        return table.database or self.client.project, table.schema, table.name


def _is_table(metadata: Mapping[str, Any]) -> bool:
    return metadata.get("type") == "TABLE"


def _has_state(key: str, action: Action, metadata: Mapping[str, Any]) -> bool:
    if not _is_table(metadata):
        return False
    names_own_table = any(key in sql for sql in (*action.pre_ops, action.query))
    if action.type in ("incremental", "operations") or names_own_table:
        return True
    # BigQuery does not replace a table by one that is partitioned or clustered in another way.
    is_laid_out = action.bigquery.get("partitionBy") or action.bigquery.get("clusterBy")
    return action.type == "table" and bool(is_laid_out or any(layout in metadata for layout in _LAYOUTS))
