"""The file by which each engine's project is known."""

from pathlib import Path
from typing import NamedTuple

# If a folder has several of these, the first decides.
ENGINE_BY_FILE = {"dbt_project.yml": "dbt", "workflow_settings.yaml": "dataform", "dataform.json": "dataform"}


class Detected(NamedTuple):
    engine: str
    file: Path


def detect(root: Path) -> Detected | None:
    for name, engine in ENGINE_BY_FILE.items():
        if (root / name).is_file():
            return Detected(engine, root / name)
    return None
