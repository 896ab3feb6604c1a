"""BigQuery's REST API: dry runs, and the datasets, views and clones of a review.

Google's client would replace only the retries. It raises the same `Forbidden` for a spent quota, a forbidden table and a
project that cannot run jobs, so the code that tells a statement's own fault from the service's would stay.
"""

import os
import re
import time
import uuid
from typing import Any, NamedTuple

import httpx

from dagship import http
from dagship.errors import ServiceFailed
from dagship.system import google

# BigQuery gives status 403 to a short-term limit, a spent quota, a forbidden table and a project that cannot run jobs.
# Only an error's `reason` tells them apart.
_RETRYABLE_REASONS = {
    "rateLimitExceeded",
    "backendError",
    "internalError",
    "jobRateLimitExceeded",
    "jobBackendError",
    "jobInternalError",
}
_FORBIDDEN_STATEMENT_REASONS = {"accessDenied", "responseTooLarge"}
# A new job that is answered with one of these statuses may be at fault itself, so its error is read.
_JOB_REFUSALS = (400, 403, 404, 409)
_SECONDS_BETWEEN_POLLS = 0.5
_SECONDS_FOR_A_JOB = 600

# A table is named by its project, its dataset and its own name.
TableName = tuple[str, str, str]


class Rejected(Exception):
    """BigQuery's verdict on a statement or a clone."""


class QuotaSpent(ServiceFailed):
    """A long-term limit, which waiting a few seconds does not lift."""


class _Error(NamedTuple):
    reason: str
    message: str


def _error(reply: httpx.Response) -> _Error | None:
    """The reason and message of a refused request, or of a job that was accepted and failed."""
    try:
        answer = reply.json()
    except ValueError:
        return None
    error = answer.get("error") or answer.get("status", {}).get("errorResult")
    if not isinstance(error, dict):
        return None
    # A refused request lists its reasons under `errors`, and a failed job gives its reason directly.
    first, *_ = error.get("errors") or [error]
    return _Error(reason=first.get("reason", ""), message=error.get("message", ""))


def _reference(table: TableName) -> dict[str, str]:
    project, dataset, name = table
    return {"projectId": project, "datasetId": dataset, "tableId": name}


class BigQuery:
    def __init__(
        self, project: str, location: str | None, credentials: Any = None, endpoint: str | None = None
    ) -> None:
        emulator = os.environ.get("BIGQUERY_EMULATOR_HOST")
        address = endpoint or emulator or "https://bigquery.googleapis.com"
        self._base = address.removesuffix("/").removesuffix("/bigquery/v2") + "/bigquery/v2"
        if not credentials:
            credentials = None if emulator else google.default_credentials()
        self._credentials = credentials
        self._service = http.Service("BigQuery")
        self.project = project
        self.location = location

    def _call(self, method: str, path: str, *, also: tuple[int, ...] = (), **options: Any) -> Any:
        """Send a request, and retry it after a passing fault. The caller deals with the failing statuses in `also`."""
        headers = {"Authorization": f"Bearer {google.access_token(self._credentials)}"} if self._credentials else {}

        def attempt() -> httpx.Response:
            url = f"{self._base}/projects/{path}"
            reply = self._service.once(method, url, also=(*also, 403), headers=headers, **options)
            reason, message = _error(reply) or ("", "")
            if reason in _RETRYABLE_REASONS:
                raise http.Transient(f"BigQuery: {message}", fix="Run this again.")
            if reason == "quotaExceeded":
                raise QuotaSpent(f"BigQuery: {message}", fix="Run this again later, or raise the quota.")
            if reply.status_code == 403 and 403 not in also:
                raise self._service.failure(reply)
            return reply

        return http.retrying(attempt)

    def dry_run(self, sql: str) -> int:
        """How many bytes the statement would read. A failure that is the statement's own raises `Rejected`."""
        return int(self._dry_run_statistics(sql).get("totalBytesProcessed", 0))

    def result_schema(self, sql: str) -> dict[str, Any] | None:
        """The schema of a query's result, by a dry run. A script has none."""
        schema: dict[str, Any] | None = self._dry_run_statistics(sql).get("query", {}).get("schema")
        return schema

    def _dry_run_statistics(self, sql: str) -> Any:
        job: dict[str, Any] = {"configuration": {"dryRun": True, "query": {"query": sql, "useLegacySql": False}}}
        if self.location:
            job["jobReference"] = {"projectId": self.project, "location": self.location}
        reply = self._call("POST", f"{self.project}/jobs", also=_JOB_REFUSALS, json=job)
        error = _error(reply)
        if error is None and reply.is_success:
            return self._service.json(reply).get("statistics", {})
        if error is None or (reply.status_code == 403 and error.reason not in _FORBIDDEN_STATEMENT_REASONS):
            raise self._service.failure(reply)
        if self._cannot_run_jobs(error.message):
            fix = "Check the project, and that this identity may run jobs."
            raise ServiceFailed(f"BigQuery: {error.message}", fix=fix)
        raise Rejected(error.message)

    def _cannot_run_jobs(self, message: str) -> bool:
        """Whether the error is about the project that runs the job, so that every other statement would get it too."""
        own_project = rf"(Not found: Project|Invalid project ID) '?{re.escape(self.project)}(?![\w-])"
        return "bigquery.jobs.create" in message or bool(re.match(own_project, message))

    def create_dataset(self, project: str, dataset: str) -> None:
        reference = {"projectId": project, "datasetId": dataset}
        body = {"datasetReference": reference, "location": self.location}
        self._call("POST", f"{project}/datasets", also=(409,), json=body)

    def create_view(self, table: TableName, sql: str) -> None:
        project, dataset, _ = table
        view = {"tableReference": _reference(table), "view": {"query": sql, "useLegacySql": False}}
        self._call("POST", f"{project}/datasets/{dataset}/tables", also=(409,), json=view)

    def clone(self, source: TableName, destination: TableName) -> None:
        """Make a zero-copy clone, which replaces nothing. If BigQuery will not, this raises `Rejected`."""
        copy = {
            "sourceTable": _reference(source),
            "destinationTable": _reference(destination),
            "operationType": "CLONE",
            "writeDisposition": "WRITE_EMPTY",
        }
        reply = self._run_job({"copy": copy})
        if error := _error(reply):
            raise Rejected(error.message)
        if not reply.is_success:
            raise self._service.failure(reply)

    def _run_job(self, configuration: dict[str, Any]) -> Any:
        """Start a job and wait for it. The reply holds the finished job, or the refusal to start it."""
        # The job has an id of ours, so a request that is sent twice gets status 409 and starts no second job.
        job_id = f"dagship_{uuid.uuid4().hex}"
        location = {"location": self.location} if self.location else {}
        job = {"jobReference": {"projectId": self.project, "jobId": job_id} | location, "configuration": configuration}
        reply = self._call("POST", f"{self.project}/jobs", also=_JOB_REFUSALS, json=job)
        deadline = time.monotonic() + _SECONDS_FOR_A_JOB
        while reply.status_code == 409 or (reply.is_success and self._service.json(reply)["status"]["state"] != "DONE"):
            if time.monotonic() > deadline:
                raise ServiceFailed(f"BigQuery has not finished the job {job_id}", fix="Run this again.")
            time.sleep(_SECONDS_BETWEEN_POLLS)
            reply = self._call("GET", f"{self.project}/jobs/{job_id}", params=location)
        return reply

    def table(self, table: TableName) -> dict[str, Any] | None:
        """Its metadata, if it exists. If this identity may not see it, this raises `Rejected`."""
        project, dataset, name = table
        reply = self._call("GET", f"{project}/datasets/{dataset}/tables/{name}", also=(403, 404))
        if reply.status_code == 403:
            raise Rejected(str(self._service.failure(reply)))
        return self._service.json(reply) if reply.is_success else None

    def datasets(self, project: str) -> list[str]:
        names: list[str] = []
        query = {"all": "true"}
        while True:
            page = self._service.json(self._call("GET", f"{project}/datasets", params=query))
            names += (item["datasetReference"]["datasetId"] for item in page.get("datasets", ()))
            if not page.get("nextPageToken"):
                return names
            query["pageToken"] = page["nextPageToken"]

    def drop(self, project: str, dataset: str) -> None:
        self._call("DELETE", f"{project}/datasets/{dataset}", also=(404,), params={"deleteContents": "true"})
