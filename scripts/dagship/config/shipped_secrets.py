"""The credentials that are typed out in settings which a DAG, an image or a release record would carry."""

from collections.abc import Iterator, Mapping

from dagship.config import typed_secrets
from dagship.config.publishing import Datahub
from dagship.config.settings import Settings
from dagship.config.tree import Map
from dagship.errors import Problem

USE_A_LOOKUP = (
    'Write "{{ var.value.NAME }}" or "{{ conn.NAME.password }}" for Airflow to fill in,'
    " or give the pod a variable through `secrets` in k8s.yml."
)
_WHOLE_FILES = ("dbt", "dataform", "airflow", "execution_env", "k8s", "bash", "cosmos")
# Of these files only the listed keys are shipped. The others are used in memory.
_PARTS = {"airbyte": {"tasks", "connections"}, "datahub": {"datahub_env_vars"}}


def in_settings(settings: Settings) -> list[Problem]:
    problems = []
    for tree in _shipped(settings):
        problems += typed_secrets.tree_problems(tree, "the DAG or the image", USE_A_LOOKUP)
    return problems


def _shipped(settings: Settings) -> Iterator[Map]:
    for stem, tree in settings.trees.items():
        if stem in _WHOLE_FILES:
            yield tree
        elif stem in _PARTS:
            yield tree.only(tree.keys() & _PARTS[stem])
    sink = settings.section("datahub", Datahub).sink
    if "DATAHUB_GMS_URL" in settings.task_envs and sink:
        # Tasks are told the sink's server.
        yield Map.of({"server": sink.config.get("server")}, settings.where("datahub", "sink", "config", "server"))
    if settings.is_local:
        yield settings.global_tree.only(settings.global_tree.keys() & {"vars"})


def in_dataform(settings: Settings, sources: Mapping[str, bytes]) -> list[Problem]:
    """Dataform's compiled graph repeats every var."""
    fix = 'Give it under `vars` in dataform.yml, as "{{ var.value.NAME }}" for Airflow to fill in.'
    problems = typed_secrets.source_problems(settings.root, sources, ("workflow_settings.yaml", "dataform.json"), fix)
    if tree := settings.trees.get("dataform"):
        problems += typed_secrets.tree_problems(tree, "the compiled project", USE_A_LOOKUP)
    return problems
