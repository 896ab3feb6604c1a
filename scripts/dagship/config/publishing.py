"""publish.yml, bi.yml and looker.yml."""

from typing import Annotated, Literal

from pydantic import Field

from dagship.config.section import Section, Text


class Publish(Section):
    repository: Annotated[str, Field(description="The git repository that serves as the package registry")]
    branch: Text = "main"
    username: Annotated[Text, Field(description="The commit's author")] = "dagship"
    email: Text = "dagship@localhost"


class Bi(Section):
    is_bi_enabled: bool = False
    bi_target: Literal["looker"] = "looker"
    is_bi_compile: Annotated[bool, Field(description="Write LookML")] = False
    is_bi_deploy: Annotated[bool, Field(description="Commit it and call the deploy webhook")] = False


class Looker(Section):
    looker_repository: str | None = None
    looker_repository_branch: Text = "main"
    looker_repository_username: Text = "dagship"
    looker_repository_email: Text = "dagship@localhost"
    looker_project_id: Text | None = None
    looker_webhook_secret: Text | None = None
    looker_instance_url: str | None = None
    looker_connection: Annotated[Text | None, Field(description="Looker's connection; default: the project's name")] = (
        None
    )
    looker_deploy_mode: Annotated[
        Literal["advanced", "default"],
        Field(description="advanced deploys the branch; default, Looker's production branch"),
    ] = "advanced"
