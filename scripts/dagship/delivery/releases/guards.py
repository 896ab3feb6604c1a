"""Reasons not to deploy."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from dagship import files
from dagship.delivery import git
from dagship.delivery.git import Commit
from dagship.delivery.releases import dag_ids
from dagship.delivery.releases.record import Record
from dagship.delivery.releases.site import Site
from dagship.delivery.releases.survey import FileChanges, Survey
from dagship.errors import Problem, some

_DP_CONFIG = re.compile(r"(.*/|)config/[^/]+/airflow\.yml")
_DP_DAG_ID = re.compile(r"""dag_id:\s*["']?([\w.-]+)""")


def ownership(survey: Survey, changes: FileChanges) -> Iterator[Problem]:
    """A deploy must not take over files or records that may be someone else's. `--adopt` overrides this."""
    site, record = survey.site, survey.state.record
    if changes.foreign:
        message = f"{site.dags.url} has files that {site.project} ({site.env}) does not own: {some(changes.foreign)}"
        fix = "Rename yours, or take them over with --adopt."
        if record is None:
            fix += " If this project has only moved, deploy from a clone with the whole history."
        yield Problem(message, fix=fix)
    if record and survey.has_moved:
        message = f"the last release went to {record.dags_path}, and its files would stay there"
        yield Problem(message, fix="Delete them by hand, then deploy with --adopt.")
    yield from another_repository(site, record)


def another_repository(site: Site, record: Record | None) -> Iterator[Problem]:
    if record and record.commit and site.owner and site.owner.may_be_a_copy_of(record.commit):
        yield Problem(
            f"the records of {site.project} ({site.env}) come from another repository, {record.commit.repository}",
            fix="If this is a copy of it, set a project_name of your own in airflow.yml. If it has moved, deploy with --adopt.",
        )


def history(record: Record | None, root: Path, commit: Commit | None) -> Problem | None:
    """A deploy must build on the commit that is live. `--allow-older` overrides this."""
    if record is None or record.commit is None:
        return None
    if commit and git.is_older(root, commit, record.commit):
        message = f"this commit ({commit.sha[:8]}) is older than {record.commit.sha[:8]}, which is already deployed"
        return Problem(message, fix="To go back on purpose, use `dagship rollback`, or deploy with --allow-older.")
    live = record.live_commits
    if not live or (commit and any(git.contains(root, commit, sha) for sha in live)):
        return None
    if commit is None:
        message = f"git finds no commit here, so it cannot tell whether the live commit {live[0][:8]} is included"
        return Problem(message, fix="Deploy from a clone of the repository, or with --allow-older.")
    if git.is_shallow(root):
        message = f"this clone is shallow, so git cannot tell whether it includes the live commit {live[0][:8]}"
        fix = "Fetch the whole history: `git fetch --unshallow`, GIT_DEPTH: 0 or fetch-depth: 0. Or deploy with --allow-older."
        return Problem(message, fix=fix)
    message = f"this commit ({commit.sha[:8]}) lacks the live commit {live[0][:8]}, so it would undo what that deployed"
    return Problem(message, fix="Merge the live commit in, or deploy with --allow-older.")


def duplicate_dags(survey: Survey, changes: FileChanges, content: Mapping[str, bytes]) -> Iterator[Problem]:
    """Airflow has one DAG for each id in its whole folder, and runs whichever file it parsed last."""
    ids = _arriving_ids(survey, changes, content)
    if not ids:
        return
    address = survey.site.dags_address
    record = survey.state.record
    # Files are listed from the top of the folder that Airflow reads, and ours may lie in a part of it.
    prefix = "".join(f"{part}/" for part in address.parts[len(address.dags_root.parts) :])
    ours = {prefix + name for name in (*content, *changes.delete) if name.endswith(".py")}
    # Files that a changed dags_path left behind have a refusal of their own.
    left_behind = set(record.files.values()) if record and survey.has_moved else set()
    store = survey.root_store
    for dag_id, name, source in dag_ids.definers(store, survey.root_listing.keys() - ours, ids):
        if files.sha256(source) not in left_behind:
            fix = "Give one of the two another id, or remove that file."
            if not address.is_in_composer:
                fix += " If no Airflow reads both, deploy with --adopt."
            yield Problem(f'{store.url}/{name} already defines the DAG "{dag_id}"', fix=fix)


def _arriving_ids(survey: Survey, changes: FileChanges, content: Mapping[str, bytes]) -> set[str]:
    """The ids that our files will define, and do not define yet."""
    added = [name for name in (*changes.add, *changes.foreign) if name.endswith(".py")]
    # A generated file is named after its DAG, so only a hand-written one can change its id.
    edited = [name for name in changes.change if name.endswith(".py") and not dag_ids.is_generated(content[name])]
    ids = {dag_id for name in added + edited for dag_id in dag_ids.defined_in(content[name])}
    if ids:
        for live_source in survey.site.dags.read_many(set(edited) - set(added)).values():
            ids -= dag_ids.defined_in(live_source)
    return ids


def old_loaders(survey: Survey, new_dags: Collection[str]) -> Iterator[Problem]:
    """dp uploaded a loader and its config. While they are there, Airflow has two DAGs of one id."""
    if not new_dags:
        return
    store = survey.root_store
    for name in survey.root_listing:
        match = _DP_CONFIG.fullmatch(name)
        if match is None:
            continue
        config = store.read(name)
        if config is None:
            continue
        ids = set(_DP_DAG_ID.findall(config.data.decode(errors="replace"))) & set(new_dags)
        if not ids:
            continue
        for loader in _dp_loaders(survey, folder=match[1]):
            yield Problem(
                f'dp\'s loader {store.url}/{loader} still defines the DAG "{min(ids)}"',
                fix="Delete that file, then deploy again. The DAG keeps its history, since its id stays.",
            )


def _dp_loaders(survey: Survey, folder: str) -> Iterator[str]:
    """The Python files that lie directly in `folder` and mention dbt-airflow-factory."""
    for name in survey.root_listing:
        if re.fullmatch(rf"{re.escape(folder)}[^/]+\.py", name):
            source = survey.root_store.read(name)
            if source and b"dbt_airflow_factory" in source.data:
                yield name
