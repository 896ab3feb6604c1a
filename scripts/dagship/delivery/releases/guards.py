"""Reasons not to deploy."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from dagship.delivery import git
from dagship.delivery.git import Commit
from dagship.delivery.releases.survey import FileChanges, Survey
from dagship.errors import Problem, some

_DP_CONFIG = re.compile(r"(.*/|)config/[^/]+/airflow\.yml")


def ownership(survey: Survey, changes: FileChanges, root: Path, commit: Commit | None) -> Iterator[Problem]:
    """What `--adopt` overrides."""
    site, record = survey.site, survey.state.record
    if changes.foreign:
        message = f"{site.dags.url} has files that {site.project} ({site.env}) does not own: {some(changes.foreign)}"
        yield Problem(message, fix="Rename yours, or take them over with --adopt.")
    if record and survey.has_moved:
        message = f"the last release went to {record.dags_path}, and its files would stay there"
        yield Problem(message, fix="Delete them by hand, then deploy with --adopt.")
    theirs = record.commit if record and (changes.delete or changes.change) else None
    if theirs and commit and theirs.origin != commit.origin and not git.knows(root, theirs.sha):
        message = (
            f"the records of {site.project} ({site.env}) come from another repository, {theirs.origin.rstrip('/')}"
        )
        yield Problem(
            message,
            fix="Set a project_name of your own in airflow.yml. If the repository has moved, deploy with --adopt.",
        )


def lateness(survey: Survey, root: Path, commit: Commit | None) -> Iterator[Problem]:
    record = survey.state.record
    if record and record.commit and commit and git.is_older(root, commit, record.commit):
        message = f"this commit ({commit.sha[:8]}) is older than {record.commit.sha[:8]}, which is already deployed"
        yield Problem(message, fix="To go back on purpose, use `dagship rollback`, or deploy with --allow-older.")


def old_loaders(survey: Survey, new_dags: Collection[str]) -> Iterator[Problem]:
    """dp uploaded a loader and its config. While they are there, Airflow has two DAGs of one id."""
    if not new_dags:
        return
    address = survey.site.dags_address
    store = address.dags_root.open()
    listing = survey.listing if address.dags_root == address else store.listing()
    for name in listing:
        if not (config := _DP_CONFIG.fullmatch(name)) or not (content := store.read(name)):
            continue
        ids = set(re.findall(r"""dag_id:\s*["']?([\w.-]+)""", content.data.decode(errors="replace"))) & set(new_dags)
        for loader in (other for other in listing if ids and re.fullmatch(rf"{re.escape(config[1])}[^/]+\.py", other)):
            if (code := store.read(loader)) and b"dbt_airflow_factory" in code.data:
                message = f'dp\'s loader {store.url}/{loader} still defines the DAG "{min(ids)}"'
                yield Problem(
                    message, fix="Delete that file, then deploy again. The DAG keeps its history, since its id stays."
                )
