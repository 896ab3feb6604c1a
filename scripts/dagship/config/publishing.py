"""publish.yml, bi.yml, looker.yml and datahub.yml."""

from typing import Annotated, Literal

from pydantic import Field

from dagship.config.section import Free, Section, Text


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


class RecipePart(Section):
    is_open = True

    type: Text | None = None
    config: dict[str, Free] = {}


class Datahub(Section):
    """Any other key is handed on to DataHub."""

    is_open = True
    passes = frozenset({"datahub_gms_url", "datahub_api"})

    source: Annotated[RecipePart | None, Field(description="As in a DataHub recipe; dagship sets the paths")] = None
    sink: Annotated[RecipePart | None, Field(description="As in a DataHub recipe")] = None
    datahub_env_vars: Annotated[dict[str, Text], Field(description="Added to the tasks' environment")] = {}
