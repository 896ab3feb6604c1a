"""Runs a Dataform project on DuckDB, with its SQL translated by sqlglot. This is a quick check, and not BigQuery."""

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
_MOST_ROWS_SHOWN = 3
# BigQuery would raise these errors of DuckDB's too. Any other error may only mean that the two differ.
_ERRORS_IN_BOTH = re.compile(
    r"Referenced column|does not have a column named|Ambiguous reference|must appear in the GROUP BY|Set operations can only"
)


class _Failed(Exception):
    """An assertion or a unit test ran, and its rows were wrong."""


class _Unchecked(Exception):
    """The action cannot be tried on DuckDB, which says nothing about whether it is right."""


def _translate(sql: str) -> list[str]:
    """Each statement of BigQuery's `sql` in DuckDB's dialect."""
    try:
        statements = [statement for statement in sqlglot.parse(sql, read="bigquery") if statement]
        for statement in statements:
            # sqlglot keeps a statement that it does not understand as a Command.
            if isinstance(statement, exp.Command):
                raise _Unchecked("its SQL cannot be translated")
            # All tables lie in one DuckDB database, so their Google project is left out.
            for table in statement.find_all(exp.Table):
                table.set("catalog", None)
        return [statement.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE) for statement in statements]
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        raise _Unchecked(f"its SQL cannot be translated: {str(error).splitlines()[0]}") from None


def _translate_query(sql: str) -> str:
    statements = _translate(sql)
    if len(statements) != 1:
        raise _Unchecked("it is a script, and not one query")
    return statements[0]


def _table_name(table: Table) -> str:
    return exp.table_(table.name, table.schema, quoted=True).sql("duckdb")


def _quoted(identifier: str) -> str:
    return exp.to_identifier(identifier, quoted=True).sql("duckdb")


class Local:
    """One DuckDB database. With `is_empty`, fixtures give only their columns, and no assertion fails on its rows."""

    def __init__(self, graph: Compiled, database: Path | None = None, *, is_empty: bool = False) -> None:
        logging.getLogger("sqlglot").setLevel(logging.CRITICAL)
        self.graph = graph
        self.is_empty = is_empty
        self._unchecked_count = 0
        self.database = duckdb.connect(database or ":memory:", config={"autoinstall_known_extensions": False})
        self.database.execute("set TimeZone = 'UTC'")

    def build(self) -> list[Result]:
        """Build every action after its parents. A declaration is reported only if it did not pass."""
        results: dict[str, Result] = {}
        for key in TopologicalSorter(self.graph.parents).static_order():
            if not self.graph.actions[key].disabled:
                parents = [results[parent] for parent in self.graph.parents[key] if parent in results]
                results[key] = self._result_after(parents, key)
        reported = []
        for key, result in results.items():
            if self.graph.actions[key].type != "declaration" or result.status != "passed":
                reported.append(result)
        return reported

    def _result_after(self, parents: list[Result], key: str) -> Result:
        """An action is built only if all its parents passed."""
        action = self.graph.actions[key]
        where = self.graph.where(action)
        is_test = action.type == "assertion"
        blockers = [parent for parent in parents if parent.status != "passed"]
        if not blockers:
            return self._attempt(key, where, partial(self._build, action), is_test=is_test)
        if blockers[0].status == "unchecked":
            return Result(key, "unchecked", where, f"not checked: it needs {blockers[0].name}", is_test=is_test)
        return Result(key, "skipped", where, is_test=is_test)

    def unit_tests(self) -> list[Result]:
        return [
            self._attempt(test.name, self.graph.where(test), partial(self._unit_test, test), is_test=True)
            for test in self.graph.tests
        ]

    def _attempt(self, name: str, where: Where, work: Callable[[], None], *, is_test: bool) -> Result:
        try:
            work()
        except (_Failed, _Unchecked, duckdb.Error) as error:
            message = str(error).splitlines()[0]
            if isinstance(error, _Failed) or _ERRORS_IN_BOTH.search(message):
                return Result(name, "failed", where, message, is_test=is_test)
            self._warn_unchecked(name, message, where)
            return Result(name, "unchecked", where, f"not checked: {message}", is_test=is_test)
        return Result(name, "passed", where, is_test=is_test)

    def _warn_unchecked(self, name: str, message: str, where: Where) -> None:
        self._unchecked_count += 1
        if self._unchecked_count <= _MOST_WARNINGS:
            log.warn(f"{name} was not checked: {message}", where)
        elif self._unchecked_count == _MOST_WARNINGS + 1:
            log.warn("more were not checked; reports/ lists them")

    def _execute(self, scripts: list[str]) -> None:
        for script in scripts:
            for statement in _translate(script):
                self.database.execute(statement)

    def _build(self, action: Action) -> None:
        name = _table_name(action.target)
        self.database.execute(f"create schema if not exists {_quoted(action.target.schema)}")
        if action.type == "declaration":
            self._load_fixture(action.target)
        elif not action.runs:
            raise _Unchecked(f"a {action.type} runs only in Google Cloud")
        elif action.type == "operations":
            self._execute(action.queries)
        elif action.type == "assertion":
            self._check_assertion(action)
        elif action.type == "incremental" and self._exists(action.target):
            self._add_rows(action, name)
        else:
            self._create(action, name)

    def _check_assertion(self, action: Action) -> None:
        rows = self.database.execute(_translate_query(action.query)).fetchall()
        if rows and not self.is_empty:
            raise _Failed(f"{count(len(rows), 'row')} break it, such as {rows[0]}")

    def _create(self, action: Action, name: str) -> None:
        kind = "view" if action.type == "view" else "table"
        self._execute(action.pre_ops)
        self.database.execute(f"create or replace {kind} {name} as {_translate_query(action.query)}")
        if action.type == "incremental":
            # The query of later runs is tried too, now that its table exists. Its rows are thrown away.
            self.database.execute(_translate_query(action.incremental_query or action.query))
        self._execute(action.post_ops)

    def _exists(self, table: Table) -> bool:
        query = "select 1 from information_schema.tables where table_schema = ? and table_name = ?"
        return bool(self.database.execute(query, [table.schema, table.name]).fetchall())

    def _add_rows(self, action: Action, name: str) -> None:
        """A new row replaces the old ones that have its unique key, in place of BigQuery's MERGE."""
        self._execute(action.incremental_pre_ops)
        query = _translate_query(action.incremental_query or action.query)
        self.database.execute(f"create or replace temp table new_rows as {query}")
        if action.unique_key:
            same_key = " and ".join(f"old.{column} = new_rows.{column}" for column in map(_quoted, action.unique_key))
            self.database.execute(f"delete from {name} as old using new_rows where {same_key}")
        self.database.execute(f"insert into {name} by name select * from new_rows")
        self._execute(action.incremental_post_ops)

    def _load_fixture(self, table: Table) -> None:
        path = fixtures.find(self.graph.root, table)
        if path is None:
            raise _Unchecked(f"there is no {fixtures.FOLDER}/{table.name}.csv or .parquet")
        fixtures.load(self.database, path, _table_name(table), is_empty=self.is_empty)

    def _rows(self, sql: str) -> Counter[Any]:
        """How often each row occurs. A row is its pairs of column and value, sorted so that their order does not count."""
        cursor = self.database.execute(_translate_query(sql))
        columns = [column[0].lower() for column in cursor.description]
        rows: Counter[Any] = Counter()
        for values in cursor.fetchall():
            pairs = zip(columns, map(_comparable, values), strict=True)
            rows[tuple(sorted(pairs))] += 1
        return rows

    def _unit_test(self, test: UnitTest) -> None:
        """Row order is not compared, since it is not BigQuery's."""
        actual = self._rows(test.test_query)
        expected = self._rows(test.expected_output_query)
        if actual != expected:
            missing = [dict(row) for row in expected - actual]
            extra = [dict(row) for row in actual - expected]
            raise _Failed(f"expected {missing[:_MOST_ROWS_SHOWN]}, and got {extra[:_MOST_ROWS_SHOWN]}")


def _comparable(value: Any) -> str:
    """DuckDB reads 1.5 as a decimal where BigQuery reads a float."""
    is_number = not isinstance(value, bool | int | str) and hasattr(value, "__float__")
    return f"{float(value):.15g}" if is_number else repr(value)
