"""BigQuery's REST API: dry runs, and the datasets of a review."""

import os
import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from dagship import http, log
from dagship.config.dbt import Budget
from dagship.engines import google
from dagship.engines.report import Result, cost, size
from dagship.errors import ServiceFailed, Where

_PARALLEL = 8
_NOT_FOUND = re.compile(
    r"not found: (table|dataset)|(table|schema|dataset)\b.*(does not exist|not found)", re.IGNORECASE
)
_NO_COLUMN = re.compile(
    r"unrecognized name|not found inside|column.*not found|not found on the (left|right)", re.IGNORECASE
)


class Rejected(Exception):
    """BigQuery's verdict on a statement."""


class BigQuery:
    def __init__(
        self, project: str, location: str | None, credentials: Any = None, endpoint: str | None = None
    ) -> None:
        emulator = os.environ.get("BIGQUERY_EMULATOR_HOST")
        self._base = (endpoint or emulator or "https://bigquery.googleapis.com").removesuffix("/").removesuffix(
            "/bigquery/v2"
        ) + "/bigquery/v2"
        self._credentials = credentials or (None if emulator else google.default_credentials())
        self._service = http.Service("BigQuery")
        self.project, self.location = project, location

    def _call(self, method: str, path: str, *also: int, **options: Any) -> Any:
        headers = {"Authorization": f"Bearer {google.access_token(self._credentials)}"} if self._credentials else {}
        return self._service.call(method, f"{self._base}/projects/{path}", also=also, headers=headers, **options)

    def _statement(self, path: str, body: dict[str, Any]) -> Any:
        reply = self._call("POST", f"{self.project}/{path}", 400, 404, json=body)
        answer = self._service.json(reply)
        if (
            error := answer.get("error")
            or answer.get("status", {}).get("errorResult")
            or next(iter(answer.get("errors", ())), None)
        ):
            if re.match("Not found: Project|Invalid project", error["message"]):
                raise ServiceFailed(f"BigQuery: {error['message']}")
            raise Rejected(error["message"])
        return answer

    def dry_run(self, sql: str) -> int:
        """How many bytes the statement would read."""
        job = {"configuration": {"dryRun": True, "query": {"query": sql, "useLegacySql": False}}}
        where = {"jobReference": {"projectId": self.project, "location": self.location}} if self.location else {}
        return int(self._statement("jobs", job | where).get("statistics", {}).get("totalBytesProcessed", 0))

    def create_view(self, table: tuple[str, str, str], sql: str) -> None:
        project, dataset, name = table
        reference = {"projectId": project, "datasetId": dataset}
        self._call("POST", f"{project}/datasets", 409, json={"datasetReference": reference, "location": self.location})
        view = {"tableReference": reference | {"tableId": name}, "view": {"query": sql, "useLegacySql": False}}
        self._call("POST", f"{project}/datasets/{dataset}/tables", 409, json=view)

    def has_table(self, table: tuple[str, str, str]) -> bool:
        return bool(self._call("GET", "{}/datasets/{}/tables/{}".format(*table), 404).is_success)

    def datasets(self, project: str) -> list[str]:
        found: list[str] = []
        query = {"all": "true"}
        while True:
            page = self._service.json(self._call("GET", f"{project}/datasets", params=query))
            found += (item["datasetReference"]["datasetId"] for item in page.get("datasets", ()))
            if not page.get("nextPageToken"):
                return found
            query["pageToken"] = page["nextPageToken"]

    def drop(self, project: str, dataset: str) -> None:
        self._call("DELETE", f"{project}/datasets/{dataset}", 404, params={"deleteContents": "true"})


@dataclass(frozen=True)
class Statement:
    name: str
    where: Where
    # Each is tried if the one before misses a table: an incremental query, then the full one.
    sql: Sequence[str]
    # The dataset and name of each table of the project that it reads, and whether one of them has changed.
    upstream: Collection[tuple[str, str]] = ()
    upstream_changed: bool = False


def dry_run(client: BigQuery, statements: Sequence[Statement], budget: Budget) -> list[Result]:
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
