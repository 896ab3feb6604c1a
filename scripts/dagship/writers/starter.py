"""The files that `dagship init` offers."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from dagship import files
from dagship.config import schemas

_PARTS = Path(__file__).with_name("starters")
_SCHEMAS = ".schemas"


def render(parts: Iterable[str], project: str, kit_url: str, kit_ref: str) -> dict[str, str]:
    site = re.sub(r"\.git$", "", re.sub(r"^(ssh://)?git@([^:/]+)[:/]", r"https://\2/", kit_url)).rstrip("/")
    path = site.split("/", 3)[-1]
    raw = f"https://raw.githubusercontent.com/{path}" if site.startswith("https://github.com/") else f"{site}/-/raw"
    values = {
        "project": project,
        "image": project.strip("_").replace("_", "-").lower(),
        "kit_url": kit_url,
        "kit_ref": kit_ref,
        "kit_path": path,
        "template_url": f"{raw}/{kit_ref}/ci/gitlab/pipeline.yml",
    }

    def filled(text: str) -> str:
        return re.sub(f"@({'|'.join(values)})@", lambda match: values[match[1]], text)

    # Names that start with a dot would be left out of the wheel, or obeyed by git in this repository.
    return {
        filled(re.sub("^dot-", ".", name)): filled(files.read_text(Path(file)))
        for part in parts
        for name, file in files.walk(_PARTS / part, _PARTS)
    }


def editor_files() -> dict[str, str]:
    found = {
        f"{_SCHEMAS}/{name}.json": json.dumps(schemas.schema(model), indent=1)
        for name, (model, _) in schemas.FILES.items()
    }
    patterns = {f"./{_SCHEMAS}/{name}.json": globs for name, (_, globs) in schemas.FILES.items()}
    return found | {".vscode/settings.json": json.dumps({"yaml.schemas": patterns}, indent=2)}
