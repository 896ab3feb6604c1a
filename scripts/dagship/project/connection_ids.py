"""build/<env>/connections.json: the ids that Airbyte returned, for later stages in this checkout."""

import json
from collections.abc import Mapping

from dagship import files
from dagship.project import Project

_FILE = "connections.json"


def _inputs(project: Project) -> str:
    return files.fingerprint(project.settings.trees.get("airbyte"))


def record(project: Project, ids: Mapping[str, str]) -> None:
    files.write(project.build / _FILE, json.dumps({"inputs": _inputs(project), "ids": ids}, indent=1))


def recorded(project: Project, *, even_if_edited: bool = False) -> dict[str, str]:
    """The ids count only while airbyte.yml is as it was when they were recorded, unless `even_if_edited` is set."""
    path = project.build / _FILE
    if project.is_rehearsal or not path.is_file():
        return {}
    saved = json.loads(path.read_bytes())
    if even_if_edited or saved["inputs"] == _inputs(project):
        return dict(saved["ids"])
    return {}
