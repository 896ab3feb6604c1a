"""BigQuery's verdict on each statement, with its cost."""

import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from dagship import log
from dagship.config.dbt import Budget
from dagship.engines.bigquery import BigQuery, Rejected
from dagship.engines.report import Result, cost, size
from dagship.errors import Where

_PARALLEL = 8
_NOT_FOUND = re.compile(
    r"not found: (table|dataset)|(table|schema|dataset)\b.*(does not exist|not found)", re.IGNORECASE
)
_NO_COLUMN = re.compile(
    r"unrecognized name|not found inside|column.*not found|not found on the (left|right)", re.IGNORECASE
)


@dataclass(frozen=True)
class Statement:
    name: str
    where: Where
    # Each is tried if the one before misses a table: an incremental query, then the full one.
    sql: Sequence[str]
    # The dataset and name of each table of the project that it reads, and whether one of them has changed.
    upstream: Collection[tuple[str, str]] = ()
    upstream_changed: bool = False


def check(client: BigQuery, statements: Sequence[Statement], budget: Budget) -> list[Result]:
    with ThreadPoolExecutor(_PARALLEL) as pool:
        results = list(pool.map(lambda statement: _judge(client, statement, budget), statements))
    for result in results:
        figures = "" if result.bytes is None else f", {size(result.bytes)}, about {cost(result.dollars)}"
        log.say(f"  {result.name}: {result.message if result.status == 'unchecked' else result.status}{figures}")
    return results


def _judge(client: BigQuery, statement: Statement, budget: Budget) -> Result:
    name, where, message = statement.name, statement.where, ""
    for sql in statement.sql:
        try:
            read = client.dry_run(sql)
        except Rejected as error:
            if _NOT_FOUND.search(message := str(error)):
                continue
            break
        over = (
            f"it would read {size(read)}, and max_bytes is {size(budget.max_bytes)}"
            if budget.max_bytes is not None and read > budget.max_bytes
            else ""
        )
        return Result(
            name, "failed" if over else "passed", where, over, bytes=read, dollars=read / 2**40 * budget.price_per_tib
        )
    # Only the first line: an emulator quotes the statement, which names every table.
    words = set(re.findall(r"[\w$]+", message.partition("\n")[0]))
    is_dataset = re.search("not found: dataset|schema", message.partition("\n")[0], re.IGNORECASE)
    if _NOT_FOUND.search(message) and any(
        table in words or (is_dataset and dataset in words) for dataset, table in statement.upstream
    ):
        return Result(name, "unchecked", where, "cannot be checked: upstream is new")
    if statement.upstream_changed and _NO_COLUMN.search(message):
        return Result(name, "unchecked", where, "cannot be checked: upstream has changed")
    return Result(name, "failed", where, message)
