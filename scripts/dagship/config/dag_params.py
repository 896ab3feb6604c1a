"""What `{{ params.x }}` is in a scheduled run."""

from typing import Any

from dagship.config.settings import Settings


def defaults(settings: Settings) -> dict[str, Any]:
    """Of several DAGs, the first that has a parameter gives its value. In each, Airflow lets default_args win."""
    airflow = settings.airflow
    sections = [airflow.dag, airflow.default_args]
    for entry in reversed(airflow.dags):
        sections += [entry, entry.default_args]
    params: dict[str, Any] = {}
    for section in sections:
        given = section.given().get("params") if section else None
        if isinstance(given, dict):
            params |= given
    return params
