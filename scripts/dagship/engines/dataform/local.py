"""A Dataform project on DuckDB, through sqlglot. A quick check, and not BigQuery."""

import logging
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import duckdb
import sqlglot
from sqlglot import exp

from dagship import log
from dagship.engines.dataform import fixtures
from dagship.engines.dataform.graph import Action, Compiled, Table, UnitTest
from dagship.errors import Where, count
from dagship.results import Result

_MOST_WARNINGS = 10
# DuckDB's verdicts that would be BigQuery's too. Any other may only mean that the two differ.
_REAL = re.compile(
    r"Referenced column|does not have a column named|Ambiguous reference|must appear in the GROUP BY|Set operations can only"
)


class _Failed(Exception):
    pass


class _Unchecked(Exception):
    pass


def _translate(sql: str) -> list[str]:
    try:
        statements = [statement for statement in sqlglot.parse(sql, read="bigquery") if statement]
        for statement in statements:
            if isinstance(statement, exp.Command):
                raise _Unchecked("its SQL cannot be translated")
            for table in statement.find_all(exp.Table):
                table.set("catalog", None)
        return [statement.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE) for statement in statements]
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        raise _Unchecked(f"its SQL cannot be translated: {str(error).splitlines()[0]}") from None


def _name(table: Table) -> str:
    return exp.table_(table.name, table.schema, quoted=True).sql("duckdb")


class Local:
    def __init__(self, graph: Compiled, database: Path | None = None, *, is_empty: bool = False) -> None:
        logging.getLogger("sqlglot").setLevel(logging.CRITICAL)
        self.graph, self.is_empty, self.unchecked = graph, is_empty, 0
        self.database = duckdb.connect(database or ":memory:", config={"autoinstall_known_extensions": False})
        self.database.execute("set TimeZone = 'UTC'")

    def build(self) -> list[Result]:
        results: dict[str, Result] = {}
        for key in TopologicalSorter(self.graph.parents).static_order():
            action = self.graph.actions[key]
            where, is_test = self.graph.where(action), action.type == "assertion"
            if action.disabled:
                continue
            blockers = [
                results[parent]
                for parent in self.graph.parents[key]
                if parent in results and results[parent].status != "passed"
            ]
            if blockers and blockers[0].status == "unchecked":
                results[key] = Result(
                    key, "unchecked", where, f"not checked: it needs {blockers[0].name}", is_test=is_test
                )
            elif blockers:
                results[key] = Result(key, "skipped", where, is_test=is_test)
            else:
                results[key] = self._attempt(key, where, partial(self._build, action), is_test)
        return [
            result
            for key, result in results.items()
            if self.graph.actions[key].type != "declaration" or result.status != "passed"
        ]

    def unit_tests(self) -> list[Result]:
        return [
            self._attempt(test.name, self.graph.where(test), partial(self._unit_test, test), True)
            for test in self.graph.tests
        ]

    def _attempt(self, name: str, where: Where, work: Callable[[], None], is_test: bool) -> Result:
        try:
            work()
        except (_Failed, _Unchecked, duckdb.Error) as error:
            message = str(error).splitlines()[0]
            if isinstance(error, _Failed) or _REAL.search(message):
                return Result(name, "failed", where, message, is_test=is_test)
            self.unchecked += 1
            if self.unchecked <= _MOST_WARNINGS:
                log.warn(f"{name} was not checked: {message}", where)
            elif self.unchecked == _MOST_WARNINGS + 1:
                log.warn("more were not checked; reports/ lists them")
            return Result(name, "unchecked", where, f"not checked: {message}", is_test=is_test)
        return Result(name, "passed", where, is_test=is_test)

    def _execute(self, *texts: str) -> None:
        for statement in (statement for text in texts for statement in _translate(text)):
            self.database.execute(statement)

    def _query(self, sql: str) -> str:
        if len(statements := _translate(sql)) != 1:
            raise _Unchecked("it is a script, and not one query")
        return statements[0]

    def _build(self, action: Action) -> None:
        name = _name(action.target)
        self.database.execute(
            f"create schema if not exists {exp.to_identifier(action.target.schema, quoted=True).sql('duckdb')}"
        )
        if action.type == "declaration":
            self._load_fixture(action.target)
        elif not action.runs:
            raise _Unchecked(f"a {action.type} runs only in Google Cloud")
        elif action.type == "operations":
            self._execute(*action.queries)
        elif action.type == "assertion":
            if (rows := self.database.execute(self._query(action.query)).fetchall()) and not self.is_empty:
                raise _Failed(f"{count(len(rows), 'row')} break it, such as {rows[0]}")
        elif action.type == "incremental" and self._exists(action.target):
            self._add_rows(action, name)
        else:
            self._execute(*action.pre_ops)
            self.database.execute(
                f"create or replace {'view' if action.type == 'view' else 'table'} {name} as {self._query(action.query)}"
            )
            if action.type == "incremental":
                self.database.execute(self._query(action.incremental_query or action.query))
            self._execute(*action.post_ops)

    def _exists(self, table: Table) -> bool:
        found = "select 1 from information_schema.tables where table_schema = ? and table_name = ?"
        return bool(self.database.execute(found, [table.schema, table.name]).fetchall())

    def _add_rows(self, action: Action, name: str) -> None:
        self._execute(*action.incremental_pre_ops)
        self.database.execute(
            f"create or replace temp table new_rows as {self._query(action.incremental_query or action.query)}"
        )
        if keys := [exp.to_identifier(key, quoted=True).sql("duckdb") for key in action.unique_key]:
            self.database.execute(
                f"delete from {name} as old using new_rows where {' and '.join(f'old.{key} = new_rows.{key}' for key in keys)}"
            )
        self.database.execute(f"insert into {name} by name select * from new_rows")
        self._execute(*action.incremental_post_ops)

    def _load_fixture(self, table: Table) -> None:
        if not (path := fixtures.find(self.graph.root, table)):
            raise _Unchecked(f"there is no {fixtures.FOLDER}/{table.name}.csv or .parquet")
        fixtures.load(self.database, path, _name(table), is_empty=self.is_empty)

    def _rows(self, sql: str) -> Counter[Any]:
        cursor = self.database.execute(self._query(sql))
        columns = [column[0].lower() for column in cursor.description]
        return Counter(tuple(sorted(zip(columns, map(_comparable, row), strict=True))) for row in cursor.fetchall())

    def _unit_test(self, test: UnitTest) -> None:
        """Row order is not compared, since it is not BigQuery's."""
        got, expected = self._rows(test.test_query), self._rows(test.expected_output_query)
        if got != expected:
            missing, extra = ([dict(row) for row in rows][:3] for rows in (expected - got, got - expected))
            raise _Failed(f"expected {missing}, and got {extra}")


def _comparable(value: Any) -> str:
    """DuckDB reads 1.5 as a decimal where BigQuery reads a float."""
    is_number = not isinstance(value, bool | int | str) and hasattr(value, "__float__")
    return f"{float(value):.15g}" if is_number else repr(value)
