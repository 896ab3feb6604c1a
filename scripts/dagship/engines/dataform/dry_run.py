"""A Dataform project's statements, for BigQuery's dry run."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from dagship import order
from dagship.config.dbt import Budget
from dagship.config.settings import Settings
from dagship.engines import bigquery_dry_run, bigquery_script
from dagship.engines.base import STAND_IN
from dagship.engines.bigquery import BigQuery, Rejected
from dagship.engines.bigquery_dry_run import Statement
from dagship.engines.dataform.graph import Action, Branch, Compiled
from dagship.engines.guard import tokens
from dagship.errors import BadInput, nearest
from dagship.results import Result


def opted_out(graph: Compiled, settings: Settings) -> set[str]:
    """The actions that `skip_dry_run` names. A name without its dataset is the same in every environment."""
    by_name: dict[str, set[str]] = {}
    for key, action in graph.actions.items():
        table = action.canonical_target if action.canonical_target.name else action.target
        for name in (table.name, f"{table.schema}.{table.name}"):
            by_name.setdefault(name, set()).add(key)
    skipped: set[str] = set()
    for index, name in enumerate(settings.dataform.skip_dry_run):
        if name not in by_name:
            where = settings.where("dataform", "skip_dry_run", index)
            raise BadInput(f'no action is called "{name}"', where, nearest(name, by_name))
        skipped |= by_name[name]
    return skipped


@dataclass(frozen=True)
class DryRun:
    client: BigQuery
    graph: Compiled
    # These are the graph's actions, but with the SQL of a recent run.
    actions: Mapping[str, Action]
    # The live tables of these actions may not be what this project makes of them.
    outdated: set[str]
    _keeps_columns: dict[str, bool] = field(default_factory=dict)

    def check(self, chosen: Iterable[str], skipped: Collection[str], budget: Budget) -> list[Result]:
        statements: list[Statement] = []
        for key in chosen:
            where = self.graph.where(self.actions[key])
            if key in skipped:
                statements.append(Statement(key, where, sql=[], doubt="skip_dry_run names it"))
            elif self.actions[key].jit_code:
                statements.append(Statement(key, where, sql=[], doubt="it makes its SQL only while it runs"))
            elif self.actions[key].type == "operations":
                statements += self._of_operations(key)
            else:
                statements += self._of_query(key)
        return bigquery_dry_run.check(self.client, statements, budget)

    def _of_operations(self, key: str) -> Iterator[Statement]:
        """Each is a job of its own, which starts when the one before it has had its effect."""
        for number, query in enumerate(self.actions[key].queries, 1):
            if number == 1:
                yield self._statement(key, [query], doubt="")
            else:
                statement = self._statement(key, [query], doubt="it runs after the statements before it")
                yield replace(statement, name=f"{key}, statement {number}")

    def _of_query(self, key: str) -> Iterator[Statement]:
        """The action's query, and an entry without SQL for each part that a dry run cannot check."""
        action = self.actions[key]
        incremental = action.incremental_branch
        branches = [incremental, action.full_branch] if incremental else [action.full_branch]
        scripts = list(dict.fromkeys(_script(branch) for branch in branches))
        statement = self._statement(key, scripts, _doubt(branches))
        yield statement
        if len(scripts) > 1:
            yield replace(statement, name=f"{key} from nothing", sql=scripts[1:], is_free=True)
        if incremental and not self._fits_live_table(action, incremental):
            reason = "a dry run cannot show that its rows fit that table"
            yield Statement(f"{key} on its live table", statement.where, sql=[], doubt=reason)
        if any("".join(branch.post_ops).strip() for branch in branches):
            reason = "they run on the table that the action makes, and a dry run makes none"
            yield Statement(f"{key}, post_operations", statement.where, sql=[], doubt=reason)

    def _statement(self, key: str, sql: Sequence[str], doubt: str) -> Statement:
        action = self.actions[key]
        parents = [parent for parent in self.graph.parents[key] if self.actions[parent].type != "declaration"]
        changed = self.outdated.intersection(parents)
        if any(self.actions[parent].type == "operations" for parent in changed):
            doubt = doubt or "an operation before it has changed, and may make what it needs"
        if any(STAND_IN in text for text in sql):
            doubt = doubt or "it has a var that only Airflow can fill in"
        tables = [self.actions[parent].target for parent in parents]
        if action.type == "operations":
            tables.append(action.target)
        return Statement(
            name=key,
            where=self.graph.where(action),
            sql=sql,
            upstream=[(table.schema, table.name) for table in tables],
            upstream_changed=bool(changed),
            upstream_keeps_columns=partial(self._all_keep_columns, changed),
            is_view=action.type == "view" and not action.materialized,
            doubt=doubt,
        )

    def _all_keep_columns(self, changed: Collection[str]) -> bool:
        """Whether these tables, and the outdated ones that they are made from, would be built with their live columns."""
        for key in order.reach(self.graph.parents, changed) & self.outdated:
            if key not in self._keeps_columns:
                self._keeps_columns[key] = self._has_live_columns(self.actions[key])
            if not self._keeps_columns[key]:
                return False
        return True

    def _has_live_columns(self, action: Action) -> bool:
        if action.type == "assertion":
            return True
        if action.type == "operations" or action.jit_code or action.post_ops or action.incremental_post_ops:
            return False
        try:
            live = self._live_columns(action)
            return bool(live) and live == self._result_columns(action.incremental_branch or action.full_branch)
        except Rejected:
            return False

    def _fits_live_table(self, action: Action, incremental: Branch) -> bool:
        """The INSERT or MERGE is not sent, since that needs the right to write. Only the columns can vouch for it."""
        try:
            live = self._live_columns(action)
            if not live:
                return True
            if action.bigquery.get("updatePartitionFilter") or action.bigquery.get("incrementalPredicates"):
                return False
            return live == self._result_columns(incremental) and all(key.lower() in live for key in action.unique_key)
        except Rejected:
            return False

    def _live_columns(self, action: Action) -> dict[str, object]:
        database, dataset, name = action.target.parts
        table = self.client.table((database or self.client.project, dataset, name)) or {}
        return _columns(table.get("schema", {}))

    def _result_columns(self, branch: Branch) -> dict[str, object]:
        return _columns(self.client.result_schema(_script(branch)) or {})


def _script(branch: Branch) -> str:
    """Operations before a query can declare its variables, so the two are checked as one script."""
    parts = [_without_ending(sql) for sql in (*branch.pre_ops, branch.query)]
    return "\n;\n".join(part for part in parts if part)


def _without_ending(sql: str) -> str:
    """The text up to its last token, so that no semicolon or comment after that makes an empty statement."""
    ends = [token.end for token in tokens.read(sql, "bigquery") if token.text != ";"]
    return sql[: ends[-1]].strip() if ends else ""


def _doubt(branches: Iterable[Branch]) -> str:
    """Why BigQuery may reject the script of a branch that production would run. It is empty if nothing suggests that."""
    for branch in branches:
        if any("@@" in sql for sql in branch.pre_ops):
            return "its pre_operations use a system variable"
        if branch.pre_ops and branch.post_ops and bigquery_script.stops_at(_script(branch)):
            return "its pre_operations may open a block that its post_operations close"
    return ""


def _columns(schema: Mapping[str, Any]) -> dict[str, object]:
    """By name, each column's type. The order counts only among the fields of a struct."""
    columns: dict[str, object] = {}
    for column in schema.get("fields", ()):
        is_array = column.get("mode") == "REPEATED"
        struct_fields = list(_columns(column).items())
        columns[column["name"].lower()] = (column["type"], is_array, struct_fields)
    return columns
