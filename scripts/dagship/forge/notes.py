"""Posting the comment, or editing the one that is there."""

import os
from dataclasses import dataclass
from itertools import count

from dagship import http
from dagship.forge.job import Job

_PAGE = 100


@dataclass(frozen=True)
class Thread:
    service: http.Service
    url: str
    # The method and address that edit a comment, without its id.
    edit: tuple[str, str]

    def put(self, marker: str, body: str) -> None:
        """Looks before each attempt, since a post whose reply was lost has still arrived."""
        http.retrying(lambda: self._put(marker, body))

    def _put(self, marker: str, body: str) -> None:
        for page in count(1):
            found = self.service.json(self.service.call("GET", self.url, params={"per_page": _PAGE, "page": page}))
            for note in found:
                # Someone else's copy of our comment cannot be edited, and is passed over.
                is_ours = (note.get("body") or "").startswith(marker)
                if (
                    is_ours
                    and self.service.once(
                        self.edit[0], f"{self.edit[1]}/{note['id']}", also=(403,), json={"body": body}
                    ).is_success
                ):
                    return
            if len(found) < _PAGE:
                break
        self.service.once("POST", self.url, json={"body": body})


def thread(job: Job) -> Thread | None:
    """None outside a merge request, or without a token. GitLab's job token cannot write notes."""
    env = os.environ
    if job.request and job.forge == "gitlab" and (token := env.get("DAGSHIP_GITLAB_TOKEN")):
        project = env.get("CI_MERGE_REQUEST_PROJECT_ID") or env["CI_PROJECT_ID"]
        url = f"{env['CI_API_V4_URL']}/projects/{project}/merge_requests/{job.request}/notes"
        return Thread(http.Service("GitLab", headers={"PRIVATE-TOKEN": token}), url, ("PUT", url))
    if job.request and job.forge == "github" and (token := env.get("GITHUB_TOKEN")):
        issues = f"{env.get('GITHUB_API_URL', 'https://api.github.com')}/repos/{env['GITHUB_REPOSITORY']}/issues"
        service = http.Service(
            "GitHub", headers={"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
        )
        return Thread(service, f"{issues}/{job.request}/comments", ("PATCH", f"{issues}/comments"))
    return None
