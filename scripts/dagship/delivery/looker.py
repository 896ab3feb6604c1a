"""Looker's deploy webhook. It deploys a branch's newest commit, so it is safe to call again."""

from dataclasses import dataclass
from urllib.parse import quote

from dagship import http
from dagship.errors import ServiceFailed


@dataclass(frozen=True)
class Webhook:
    instance_url: str
    project_id: str
    secret: str
    # The branch to deploy in advanced deploy mode. With None, Looker deploys its production branch.
    branch: str | None

    def call(self) -> None:
        url = f"{self.instance_url.rstrip('/')}/webhooks/projects/{quote(self.project_id, safe='')}/deploy"
        if self.branch:
            url += f"/branch/{quote(self.branch)}"
        headers = {"X-Looker-Deploy-Secret": self.secret} if self.secret else {}
        try:
            http.Service("Looker").call("POST", url, headers=headers)
        except ServiceFailed as error:
            problem = error.problems[0]
            fix = problem.fix if isinstance(error, http.Transient) else self._causes()
            raise ServiceFailed(f"the LookML is committed and not deployed: {problem.message}", fix=fix) from None

    def _causes(self) -> str:
        """Looker does not document which status means what, so every likely cause is named."""
        if self.branch:
            mode = "Have a Looker admin switch on Enable Advanced Deploy Mode for the project, or set `looker_deploy_mode: default`."
        else:
            mode = "If the project is in advanced deploy mode, set `looker_deploy_mode: advanced`."
        return f"{mode} Also check looker_project_id and looker_webhook_secret."
