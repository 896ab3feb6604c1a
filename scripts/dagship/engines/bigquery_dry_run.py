"""BigQuery's verdict on each statement, with its cost."""

import re
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from dagship import http, log
from dagship.config.dbt import Budget
from dagship.engines import bigquery_script
from dagship.engines.bigquery import BigQuery, QuotaSpent, Rejected
from dagship.errors import ServiceFailed, Where
from dagship.results import Result, cost, size

_PARALLEL = 8
# After this many statements that got no answer, the others are not sent.
_MOST_UNANSWERED = 8
_NOT_FOUND = re.compile(
    r"not found: (table|dataset)|(table|schema|dataset)\b.*(does not exist|not found)|function not found", re.IGNORECASE
)
# No change to the columns of an upstream table can mend these.
_NOT_ABOUT_COLUMNS = re.compile(r"Syntax error|Access Denied|Not found: |Function not found: \w+[ ;]")
_MAY_NOT_WRITE = re.compile(r"Access Denied.*bigquery\.\w+\.(create|update|delete|setIamPolicy)")
_NEEDS_PARTITION_FILTER = re.compile("without a filter over column.*partition elimination")


@dataclass(frozen=True)
class Statement:
    name: str
    where: Where
    # An incremental query is followed by the full one, which is tried if the table called `name` does not exist yet.
    sql: Sequence[str]
    # The dataset and name of each table of the project that it reads, and whether one of them has changed.
    upstream: Collection[tuple[str, str]] = ()
    upstream_changed: bool = False
    # Creating a view reads nothing.
    is_view: bool = False
    # Production adds a filter on time, so it reads less than this SQL does.
    is_batched: bool = False
    # If this is set, it says why production sends something else, and a rejection then proves nothing.
    # If `sql` is empty, it says why nothing is sent.
    doubt: str = ""
    # Production's next run does not send it, so what it would read does not count.
    is_free: bool = False
    # Whether the changed upstream tables keep their live columns. It may cost requests, so only a rejection asks.
    upstream_keeps_columns: Callable[[], bool] = lambda: False


def check(client: BigQuery, statements: Sequence[Statement], budget: Budget) -> list[Result]:
    """If BigQuery left some statement unanswered and found fault with none, that is a failure of the service."""
    outages: list[ServiceFailed] = []

    def verdict(statement: Statement) -> Result:
        if len(outages) >= _MOST_UNANSWERED:
            return _unchecked(statement, "BigQuery is not answering")
        try:
            return _judge(client, statement, budget)
        except (http.Transient, QuotaSpent) as error:
            outages.append(error)
            return _unchecked(statement, str(error))

    with ThreadPoolExecutor(_PARALLEL) as pool:
        results = list(pool.map(verdict, statements))
    for result in results:
        log.say(f"  {result.name}: {_summary(result)}")
    if outages and not any(result.status == "failed" for result in results):
        raise outages[0]
    return results


def _summary(result: Result) -> str:
    summary = result.message if result.status == "unchecked" else result.status
    if result.bytes is not None:
        summary += f", {size(result.bytes)}, about {cost(result.dollars)}"
    return summary


def _unchecked(statement: Statement, reason: str) -> Result:
    return Result(statement.name, "unchecked", statement.where, f"cannot be checked: {reason}")


def _judge(client: BigQuery, statement: Statement, budget: Budget) -> Result:
    if not statement.sql:
        return _unchecked(statement, statement.doubt)
    project_and_dataset, _, table = statement.name.rpartition(".")
    dataset = project_and_dataset.rpartition(".")[2]
    for position, sql in enumerate(statement.sql):
        try:
            result = _accepted(statement, sql, client.dry_run(sql), budget)
        except Rejected as error:
            message = str(error)
            if _says_missing(message, [(dataset, table)]):
                continue
            break
        if position > 0 and result.status == "passed":
            reason = "its incremental query reads its own table, which is new. The query of its first run passed"
            return replace(_unchecked(statement, reason), bytes=result.bytes, dollars=result.dollars)
        return result
    return _rejected(statement, sql, message)


def _accepted(statement: Statement, sql: str, estimate: int, budget: Budget) -> Result:
    """The result of SQL that BigQuery found valid, and for which it expects to read `estimate` bytes."""
    read = 0 if statement.is_view or statement.is_free else estimate
    dollars = read / 2**40 * budget.price_per_tib
    if budget.max_bytes is not None and read > budget.max_bytes:
        figures = f"{size(read)}, and max_bytes is {size(budget.max_bytes)}"
        if statement.is_batched or bigquery_script.filters_by_variable(sql):
            return _unchecked(statement, f"its filter is known only when it runs. Without that it reads {figures}")
        return Result(
            statement.name, "failed", statement.where, f"it would read {figures}", bytes=read, dollars=dollars
        )
    if keyword := bigquery_script.stops_at(sql):
        return _unchecked(statement, f"BigQuery's dry run stops at the script's {keyword} statement")
    return Result(statement.name, "passed", statement.where, bytes=read, dollars=dollars)


def _rejected(statement: Statement, sql: str, message: str) -> Result:
    """A rejection is a failure only if production would get it too. Otherwise the statement stays unchecked."""
    if _says_missing(message, statement.upstream):
        is_denied = message.startswith("Access Denied")
        return _unchecked(statement, "upstream is new, or may not be read" if is_denied else "upstream is new")
    if _MAY_NOT_WRITE.search(message):
        return _unchecked(statement, f"this identity may not write. {message}")
    if _NEEDS_PARTITION_FILTER.search(message):
        # BigQuery asks for the filter only of a query that is otherwise valid, and a view leaves it to its readers.
        if statement.is_view:
            return Result(statement.name, "passed", statement.where, bytes=0)
        if statement.is_batched:
            return _unchecked(statement, "its filter is known only when it runs")
    if bigquery_script.creates_temporary_table(sql) and not message.startswith("Syntax error"):
        return _unchecked(statement, f"BigQuery has no dry run for a temporary table. {message}")
    if statement.upstream_changed and not _NOT_ABOUT_COLUMNS.match(message) and not statement.upstream_keeps_columns():
        return _unchecked(statement, f"upstream has changed. {message}")
    if statement.doubt:
        return _unchecked(statement, f"{statement.doubt}. {message}")
    return Result(statement.name, "failed", statement.where, message)


def _says_missing(message: str, tables: Collection[tuple[str, str]]) -> bool:
    """Whether the message says that one of the tables, or its dataset, does not exist."""
    # Only the first line counts, because an emulator quotes the statement, which names every table.
    line = message.partition("\n")[0]
    if not _NOT_FOUND.search(line):
        return False
    if named := re.search(r"Table [\w.:-]+:(\w+)\.([\w$-]+)", line):
        return (named[1], named[2]) in tables
    words = set(re.findall(r"[\w$]+", line))
    is_dataset = re.search("not found: dataset|schema", line, re.IGNORECASE)
    return any(table in words or (is_dataset and dataset in words) for dataset, table in tables)
