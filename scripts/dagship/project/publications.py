"""Which publications an environment has switched on."""

from dagship.config.publishing import Bi, Publish
from dagship.config.settings import Settings
from dagship.delivery import datahub


def configured(settings: Settings) -> dict[str, str]:
    """Each publication that is switched on, and what it will do. Variables stay unresolved."""
    bi = settings.section("bi", Bi)
    descriptions = {}
    if "publish" in settings.sections:
        descriptions["package"] = f"publish the dbt package to the branch {settings.section('publish', Publish).branch}"
    if datahub.is_recipe(settings.trees.get("datahub")):
        descriptions["datahub"] = "send the models' metadata to DataHub"
    if bi.is_bi_enabled and (bi.is_bi_compile or bi.is_bi_deploy):
        descriptions["looker"] = "commit LookML and have Looker deploy it" if bi.is_bi_deploy else "write LookML"
    return descriptions
