"""publish.yml, bi.yml, looker.yml and datahub.yml."""

from typing import Literal

from dagship.config.section import Free, Section, Text


class Publish(Section):
    repository: str
    """The git repository that serves as the package registry."""
    branch: Text = "main"
    """The branch to which the package is pushed."""
    username: Text = "dagship"
    """The name of the commit's author."""
    email: Text = "dagship@localhost"
    """The email address of the commit's author."""


class Bi(Section):
    is_bi_enabled: bool = False
    """Whether anything is published to the BI tool. The two switches below need it."""
    bi_target: Literal["looker"] = "looker"
    """The BI tool."""
    is_bi_compile: bool = False
    """Whether LookML is written to `build/<env>/lookml/`."""
    is_bi_deploy: bool = False
    """Whether LookML is written and committed, and Looker's deploy webhook is called."""


class Looker(Section):
    looker_repository: str | None = None
    """The git repository of the Looker project. `is_bi_deploy` needs it."""
    looker_repository_branch: Text = "main"
    """The branch to which LookML is pushed."""
    looker_repository_username: Text = "dagship"
    """The name of the commit's author."""
    looker_repository_email: Text = "dagship@localhost"
    """The email address of the commit's author."""
    looker_project_id: Text | None = None
    """The Looker project that the webhook deploys. `is_bi_deploy` needs it."""
    looker_webhook_secret: Text | None = None
    """The deploy webhook's secret, if it has one. Write it as `{{ env_var('NAME') }}`."""
    looker_instance_url: str | None = None
    """Looker's address, like `https://looker.example.com`. `is_bi_deploy` needs it."""
    looker_connection: Text | None = None
    """The database connection in Looker that the model uses. Default: the project's name."""
    looker_deploy_mode: Literal["advanced", "default"] = "advanced"
    """`advanced` deploys `looker_repository_branch`, and `default` Looker's production branch."""


class RecipePart(Section):
    is_open = True

    type: Text | None = None
    """The DataHub plugin, such as `datahub-rest` for a sink. The source is always `dbt`."""
    config: dict[str, Free] = {}
    """The plugin's settings, as DataHub defines them."""


class Datahub(Section):
    """Any other key is handed on to DataHub."""

    is_open = True
    passes = frozenset({"datahub_gms_url", "datahub_api"})

    source: RecipePart | None = None
    """The source of a DataHub recipe. dagship sets the paths of dbt's files."""
    sink: RecipePart | None = None
    """The sink of a DataHub recipe, which says where the metadata goes. `publish datahub` needs it."""
    datahub_env_vars: dict[str, Text] = {}
    """Variables that are added to the environment of the engine's tasks."""
