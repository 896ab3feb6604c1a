"""Which pipeline this is."""

import getpass
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Job:
    forge: Literal["gitlab", "github"] | None = None
    request: str | None = None
    # True too for merge trains and queues, which have no number here.
    is_unreviewed: bool = False
    commit: str | None = None

    @property
    def review_id(self) -> str:
        return self.request or (self.commit or "")[:8] or _user()

    @property
    def review_outlives_pipeline(self) -> bool:
        """Nothing would ever close the review of a commit."""
        return bool(self.request or not self.commit)


def current(env: Mapping[str, str] = os.environ) -> Job:
    if env.get("GITLAB_CI") or env.get("CI_PIPELINE_SOURCE") or env.get("CI_MERGE_REQUEST_IID"):
        request = env.get("CI_MERGE_REQUEST_IID") or env.get("CI_EXTERNAL_PULL_REQUEST_IID") or None
        return Job(
            "gitlab",
            request,
            bool(request) or env.get("CI_PIPELINE_SOURCE") == "merge_request_event",
            env.get("CI_COMMIT_SHA"),
        )
    if env.get("GITHUB_ACTIONS"):
        number = re.match(r"refs/pull/(\d+)/", env.get("GITHUB_REF", ""))
        is_unreviewed = env.get("GITHUB_EVENT_NAME", "").startswith(("pull_request", "merge_group"))
        return Job("github", number[1] if number else None, is_unreviewed, env.get("GITHUB_SHA"))
    return Job()


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid{os.getuid()}"
