"""Where a request to BigQuery's REST API writes, apart from the SQL that it may carry."""

import re
from collections.abc import Mapping
from typing import Any

from dagship.engines.guard.judge import UNKNOWN, Guard, Refusal, matches

_DATASET = re.compile(r"/projects/([^/]+)/datasets/([^/:?]+)")
_HARMLESS = re.compile(r"/projects/[^/]+/(queries|jobs/[^/]+/cancel|.*:(getIamPolicy|testIamPermissions))")


def check(method: str, path: str, body: Mapping[str, Any], guard: Guard) -> None:
    request = f"{method} {path}"
    if method == "GET" or _HARMLESS.fullmatch(path):
        return
    if in_path := _DATASET.match(path):
        written = [{"projectId": in_path[1], "datasetId": in_path[2]}]
    elif path.endswith("/datasets"):
        written = [body["datasetReference"]]
    elif path.endswith("/jobs") and (kinds := {"query", "load", "copy"} & body["configuration"].keys()):
        kind = kinds.pop()
        job = body["configuration"][kind]
        written = [job["destinationTable"]] if "destinationTable" in job else []
        request = " ".join([kind, *(f"{table['datasetId']}.{table['tableId']}" for table in written)])
    elif matches(request, guard.allowed):
        return
    else:
        raise Refusal(UNKNOWN, request)
    for place in written:
        reason = guard.objection(place.get("projectId", ""), place["datasetId"])
        if reason and not matches(request, guard.allowed):
            raise Refusal(reason, request)
