"""Which pipeline this is."""

import getpass
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Job:
    forge: Literal["gitlab", "github"] | None = None
    # The number of the merge request or pull request.
    request: str | None = None
    # Whether the code is not merged yet. That holds too in merge trains and queues, which have no number here.
    is_unreviewed: bool = False
    commit: str | None = None
    # Whether the merge request comes from a fork or from Dependabot, which the forge gives no credentials.
    is_from_outside: bool = False
    # Whether the job's container or machine is thrown away when it ends.
    is_disposable: bool = False
    # The branch that a merge request asks to be merged into.
    base_branch: str | None = None

    @property
    def review_id(self) -> str:
        return self.request or (self.commit or "")[:8] or _user()

    @property
    def review_outlives_pipeline(self) -> bool:
        """Nothing would ever close the review of a commit."""
        return bool(self.request or not self.commit)


def current(env: Mapping[str, str] = os.environ) -> Job:
    if env.get("GITLAB_CI") or env.get("CI_PIPELINE_SOURCE") or env.get("CI_MERGE_REQUEST_IID"):
        return _on_gitlab(env)
    if env.get("GITHUB_ACTIONS"):
        return _on_github(env)
    return Job()


def _on_gitlab(env: Mapping[str, str]) -> Job:
    request = env.get("CI_MERGE_REQUEST_IID") or env.get("CI_EXTERNAL_PULL_REQUEST_IID") or None
    project = env.get("CI_MERGE_REQUEST_PROJECT_ID")
    return Job(
        forge="gitlab",
        request=request,
        is_unreviewed=bool(request) or env.get("CI_PIPELINE_SOURCE") == "merge_request_event",
        commit=env.get("CI_COMMIT_SHA"),
        is_from_outside=env.get("CI_MERGE_REQUEST_SOURCE_PROJECT_ID", project) != project,
        is_disposable=env.get("CI_DISPOSABLE_ENVIRONMENT") == "true",
        base_branch=env.get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME") or None,
    )


def _on_github(env: Mapping[str, str]) -> Job:
    event_file = env.get("GITHUB_EVENT_PATH")
    event = json.loads(Path(event_file).read_bytes()) if event_file else {}
    pull_request = event.get("pull_request") or {}
    # The ref of a pull request that was merged is the base branch, so only the event has its number.
    in_ref = re.match(r"refs/pull/(\d+)/", env.get("GITHUB_REF", ""))
    number = in_ref[1] if in_ref else pull_request.get("number")
    # The repository is null where the fork has been deleted.
    source = (pull_request.get("head", {}).get("repo") or {}).get("full_name")
    is_fork = "head" in pull_request and source != env.get("GITHUB_REPOSITORY")
    return Job(
        forge="github",
        request=str(number) if number else None,
        is_unreviewed=env.get("GITHUB_EVENT_NAME", "").startswith(("pull_request", "merge_group")),
        commit=env.get("GITHUB_SHA"),
        is_from_outside=is_fork or pull_request.get("user", {}).get("login") == "dependabot[bot]",
        is_disposable=env.get("RUNNER_ENVIRONMENT") == "github-hosted",
        base_branch=env.get("GITHUB_BASE_REF") or None,
    )


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid{os.getuid()}"
