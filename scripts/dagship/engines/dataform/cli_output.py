"""Results, from what Dataform's CLI prints. It writes no file of them."""

import re

from dagship.engines.dataform.graph import Compiled
from dagship.errors import CheckFailed, ServiceFailed
from dagship.results import Result, Status
from dagship.system import process

_SERVICE = re.compile(
    "default credentials|ECONNREFUSED|ENOTFOUND|invalid_grant|Access Denied|credentials JSON file", re.IGNORECASE
)


def of_run(done: process.Finished, graph: Compiled) -> list[Result]:
    by_name = {
        name: key
        for key, action in graph.actions.items()
        for name in (key, f"{action.target.schema}.{action.target.name}")
    }
    results = []
    for verdict, name, rest in re.findall(
        r"^(\w[\w ]+): +(\S+\.\S.*?)(?: \[.*| \(.*| *)$((?:\n[ >].*)*)", done.output, re.MULTILINE
    ):
        if (key := by_name.get(name)) and graph.actions[key].runs:
            status: Status = (
                "failed" if "fail" in verdict else "skipped" if re.search("Skipping|cancel", verdict) else "passed"
            )
            message = " ".join(line.strip() for line in rest.splitlines() if not line.lstrip().startswith(">")).strip()
            results.append(
                Result(
                    key,
                    status,
                    graph.where(graph.actions[key]),
                    message,
                    is_test=graph.actions[key].type == "assertion",
                )
            )
    return _explained(done, results)


def of_tests(done: process.Finished, graph: Compiled) -> list[Result]:
    results = []
    for test in graph.tests:
        if found := re.search(rf"^{re.escape(test.name)}: (passed|failed)((?:\n +.*)*)", done.output, re.MULTILINE):
            results.append(
                Result(
                    test.name,
                    "passed" if found[1] == "passed" else "failed",
                    graph.where(test),
                    " ".join(found[2].split()),
                    is_test=True,
                )
            )
    if not done.code and len(results) < len(graph.tests):
        raise CheckFailed("Dataform did not run every unit test")
    return _explained(done, results)


def _explained(done: process.Finished, results: list[Result]) -> list[Result]:
    if done.code and (trouble := _SERVICE.search(done.output)):
        raise ServiceFailed(
            f"Dataform cannot use BigQuery: {trouble[0]}", fix="Check the credentials. Its own message is above."
        )
    if done.code and not any(result.status == "failed" for result in results):
        lines = [line for line in done.output.splitlines() if line.strip() and not line.lstrip().startswith("at ")]
        raise CheckFailed(lines[-1].removeprefix("dagship: ") if lines else "Dataform failed")
    return results
