"""Ingestion into DataHub, through its own library."""

import contextlib
import logging
import os
from pathlib import Path
from typing import Any

from dagship.errors import BadInput, ServiceFailed, Where, missing_extra

# dbt-airflow-factory read these keys from the same file. They are no part of a recipe.
_NOT_RECIPE = ("datahub_env_vars", "datahub_gms_url")


def is_recipe(values: Any) -> bool:
    return bool(values and ("source" in values or "sink" in values))


def ingest(given: dict[str, Any], artifacts: dict[str, Any], platform: str, root: Path, where: Where) -> int:
    """Returns how many records were written. `artifacts` replaces the recipe's own paths."""
    # The library reports its use to its makers unless told not to.
    os.environ.setdefault("DATAHUB_TELEMETRY_ENABLED", "false")
    try:
        from datahub.ingestion.run.pipeline import Pipeline
    except ImportError:
        raise missing_extra("datahub", "DataHub") from None
    if "sink" not in given:
        raise BadInput('"sink" is missing', where, "Say where the metadata goes.")
    recipe = {key: value for key, value in given.items() if key not in _NOT_RECIPE}
    recipe["source"] = {"type": "dbt", "config": _source_config(recipe, artifacts, platform, root)}
    # The library's log is silenced, because secrets are not masked in it. Its report says the same.
    logging.getLogger("datahub").addHandler(logging.NullHandler())
    logging.getLogger("datahub").propagate = False
    with contextlib.chdir(root):
        try:
            pipeline = Pipeline.create(recipe, report_to=None, no_progress=True)
            pipeline.run()
            pipeline.raise_from_status()
        except Exception as error:
            reason = " ".join(str(error).split())[:800]
            if "validation error" in reason:
                raise BadInput(f"DataHub refuses the recipe: {reason.partition(' [type=')[0]}", where) from None
            raise ServiceFailed(f"DataHub: {reason}") from None
    return int(pipeline.sink.get_report().total_records_written)


def _source_config(recipe: dict[str, Any], artifacts: dict[str, Any], platform: str, root: Path) -> dict[str, Any]:
    config = {"target_platform": platform}
    if recipe["sink"].get("type") != "datahub-rest":
        # The default, PATCH, reads from a server first.
        config["write_semantics"] = "OVERRIDE"
    source = recipe.get("source") or {}
    config = config | (source.get("config") or {}) | artifacts
    if not (root / config.get("sources_path", "")).is_file():
        config.pop("sources_path", None)
    return config
