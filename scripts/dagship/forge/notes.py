"""Posting the comment, or editing the one that is there."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from dagship import http
from dagship.forge import api
from dagship.forge.job import Job

_PAGE = 100


@dataclass(frozen=True)
class Thread:
    service: http.Service
    url: str
    # A comment is edited with this method, at this address followed by the comment's id.
    edit_method: str
    edit_url: str

    def put(self, marker: str, body: str) -> None:
        """A post that got no answer may still arrive, so it is looked for and never sent again."""
        unanswered: list[http.Unanswered] = []

        def attempt() -> None:
            if self._edit(marker, body):
                return
            if unanswered:
                raise unanswered[0]
            try:
                self.service.once("POST", self.url, json={"body": body})
            except http.Unanswered as error:
                unanswered.append(error)
                raise

        http.retrying(attempt)

    def _edit(self, marker: str, body: str) -> bool:
        """Whether there was a comment of ours to edit. Someone else's copy of it cannot be edited, and is passed over."""
        for note in self._notes():
            if (note.get("body") or "").startswith(marker):
                url = f"{self.edit_url}/{note['id']}"
                reply = self.service.once(self.edit_method, url, also=(403,), json={"body": body})
                if reply.is_success:
                    return True
        return False

    def _notes(self) -> Iterator[dict[str, Any]]:
        for page in count(1):
            notes = self.service.json(self.service.call("GET", self.url, params={"per_page": _PAGE, "page": page}))
            yield from notes
            if len(notes) < _PAGE:
                return


def thread(job: Job) -> Thread | None:
    """None outside a merge request, or without a token that can write."""
    forge = api.connect(job) if job.request else None
    if forge is None or not forge.can_comment:
        return None
    if job.forge == "gitlab":
        url = f"{forge.project_url}/merge_requests/{job.request}/notes"
        return Thread(forge.service, url, edit_method="PUT", edit_url=url)
    issues = f"{forge.project_url}/issues"
    return Thread(forge.service, f"{issues}/{job.request}/comments", edit_method="PATCH", edit_url=f"{issues}/comments")
