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
    path = project.root / ".df-credentials.json"
    own = files.read_json(path) if path.is_file() else {}
    if not (billed := own.get("projectId") or project.setting("project")):
        raise BadInput("the project names no Google project", Where(project.file), "Set `project` in dataform.yml.")
    return BigQuery(
        billed,
        project.setting("location"),
        google.from_key(json.loads(own["credentials"])) if own.get("credentials") else None,
    )


def datasets(bigquery: BigQuery, projects: Iterable[str]) -> list[tuple[str, str]]:
    """Each dataset of `projects` and of the client's own project, after the name of its project."""
    return [
        (project, dataset)
        for project in sorted({bigquery.project, *projects} - {""})
        for dataset in bigquery.datasets(project)
    ]


def drop(bigquery: BigQuery, owners: Collection[Review], among: Iterable[tuple[str, str]]) -> list[str]:
    owned = [(project, dataset) for project, dataset in among if any(review.owns(dataset) for review in owners)]
    for project, dataset in owned:
        bigquery.drop(project, dataset)
    return [dataset for _, dataset in owned]
