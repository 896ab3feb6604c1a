"""The functions that both kinds of DAG output ship: native files hold them, and dag-factory's YAML names them."""

from functools import cache
from pathlib import Path
from typing import Any

from dagship.graph.model import Dag, UpstreamRun
from dagship.writers.python import inline


@cache
def snippet(name: str) -> str:
    return (Path(__file__).parent / "snippets" / f"{name}.py.in").read_text(encoding="utf-8").strip()


def handler_table(dag: Dag) -> list[dict[str, Any]]:
    """What `notify` takes. The message is kept apart, because it has fields of its own that Airflow must not fill in."""
    table = []
    for handler in dag.failure_handlers:
        settings = dict(handler)
        table.append({"message": settings.pop("message_template"), "settings": settings})
    return table


def upstream_run_call(run: UpstreamRun) -> str:
    schedule = run.schedule
    arguments = [schedule.cadence, schedule.zone, schedule.start]
    if schedule.end:
        arguments.append(schedule.end)
    return f"upstream_run({', '.join(map(inline, arguments))})"
