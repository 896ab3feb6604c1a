"""A Dataform project's way into BigQuery, and its reviews' datasets there."""

import json
from collections.abc import Collection, Iterable

from dagship import files
from dagship.engines.bigquery import BigQuery
from dagship.engines.dataform.project import DataformProject
from dagship.engines.review import Review
from dagship.errors import BadInput, Where
from dagship.system import google


def client(project: DataformProject) -> BigQuery:
    """The project's .df-credentials.json can name the Google project that pays, and can hold a key."""
    path = project.root / ".df-credentials.json"
    own = files.read_json(path) if path.is_file() else {}
    billed_project = own.get("projectId") or project.setting("project")
    if not billed_project:
        raise BadInput("the project names no Google project", Where(project.file), "Set `project` in dataform.yml.")
    location = project.setting("location")
    credentials = None
    if own.get("credentials"):
        credentials = google.from_key(json.loads(own["credentials"]))
    return BigQuery(billed_project, location, credentials)


def datasets(bigquery: BigQuery, projects: Iterable[str]) -> list[tuple[str, str]]:
    """Each dataset of `projects` and of the client's own project, after the name of its project."""
    pairs = []
    for project in sorted({bigquery.project, *projects} - {""}):
        pairs += [(project, dataset) for dataset in bigquery.datasets(project)]
    return pairs


def drop(bigquery: BigQuery, owners: Collection[Review], among: Iterable[tuple[str, str]]) -> list[str]:
    """Drop the datasets that belong to one of `owners`, and return their names."""
    dropped = []
    for project, dataset in among:
        if any(review.owns(dataset) for review in owners):
            bigquery.drop(project, dataset)
            dropped.append(dataset)
    return dropped
