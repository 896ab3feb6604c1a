"""Reads results from what Dataform's CLI prints, since it writes no file of them."""

import re

from dagship.engines.dataform.graph import Compiled
from dagship.errors import CheckFailed, ServiceFailed
from dagship.results import Result, Status
from dagship.system import process

_SERVICE_TROUBLE = re.compile(
    "default credentials|ECONNREFUSED|ENOTFOUND|invalid_grant|Access Denied|credentials JSON file", re.IGNORECASE
)
# The CLI prints a verdict, a colon and the action's name. Its message and the quoted SQL follow on further lines.
_ACTION_REPORT = re.compile(r"^(\w[\w ]+): +(\S+\.\S.*?)(?: \[.*| \(.*| *)$((?:\n[ >].*)*)", re.MULTILINE)


def of_run(done: process.Finished, graph: Compiled) -> list[Result]:
    # An action can be printed with or without its Google project.
    key_by_name = {}
    for key, action in graph.actions.items():
        key_by_name[key] = key
        key_by_name[f"{action.target.schema}.{action.target.name}"] = key
    results = []
    for verdict, name, details in _ACTION_REPORT.findall(done.output):
        key = key_by_name.get(name, "")
        if key and graph.actions[key].runs:
            action = graph.actions[key]
            is_test = action.type == "assertion"
            results.append(Result(key, _status(verdict), graph.where(action), _message(details), is_test=is_test))
    _raise_unless_explained(done, results)
    return results


def _status(verdict: str) -> Status:
    if "fail" in verdict:
        return "failed"
    if "Skipping" in verdict or "cancel" in verdict:
        return "skipped"
    return "passed"


def _message(details: str) -> str:
    """The details on one line, without the SQL, which the CLI quotes behind `>`."""
    lines = [line.strip() for line in details.splitlines()]
    return " ".join(line for line in lines if not line.startswith(">")).strip()


def of_tests(done: process.Finished, graph: Compiled) -> list[Result]:
    results = []
    for test in graph.tests:
        if report := re.search(rf"^{re.escape(test.name)}: (passed|failed)((?:\n +.*)*)", done.output, re.MULTILINE):
            verdict, details = report.groups()
            message = " ".join(details.split())
            results.append(Result(test.name, _status(verdict), graph.where(test), message, is_test=True))
    if not done.code and len(results) < len(graph.tests):
        raise CheckFailed("Dataform did not run every unit test")
    _raise_unless_explained(done, results)
    return results


def _raise_unless_explained(done: process.Finished, results: list[Result]) -> None:
    """If the CLI failed, some result must have failed too, and not for lack of a way into BigQuery."""
    if not done.code:
        return
    if trouble := _SERVICE_TROUBLE.search(done.output):
        raise ServiceFailed(
            f"Dataform cannot use BigQuery: {trouble[0]}", fix="Check the credentials. Its own message is above."
        )
    if not any(result.status == "failed" for result in results):
        # The reason is the last line that is no part of a stack trace.
        lines = [line for line in done.output.splitlines() if line.strip() and not line.lstrip().startswith("at ")]
        raise CheckFailed(lines[-1].removeprefix("dagship: ") if lines else "Dataform failed")
