"""BigQuery's REST API: dry runs, and the datasets of a review."""

import os
import re
from typing import Any

from dagship import http
from dagship.engines import google
from dagship.errors import ServiceFailed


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
