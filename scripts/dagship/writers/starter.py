"""The files that `dagship init` offers."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from dagship import files
from dagship.config import schemas
from dagship.writers.kit_address import KitAddress

_PARTS = Path(__file__).with_name("starters")
_SCHEMAS = ".schemas"


def render(
    parts: Iterable[str],
    project: str,
    kit: KitAddress,
    *,
    is_kit_on_same_server: bool,
    branches: Sequence[str],
    folder: str,
) -> dict[str, str]:
    """A push to one of `branches` starts GitHub's workflow. `folder` is the project's, from the repository's top."""
    values = {
        "project": project,
        "image": project.strip("_").replace("_", "-").lower(),
        "kit_url": kit.for_ci,
        "kit_for_pip": kit.for_pip,
        "kit_ref": kit.ref,
        "kit_path": kit.path,
        "include": _gitlab_include(kit, is_kit_on_same_server),
        "folder_inputs": _folder_inputs(folder),
        "branches": json.dumps(list(branches)),
    }

    def filled(text: str) -> str:
        return re.sub(f"@({'|'.join(values)})@", lambda match: values[match[1]], text)

    offered = {}
    for part in parts:
        for name, file in files.walk(_PARTS / part, _PARTS):
            # A name that starts with a dot would be left out of the wheel, or obeyed by git in this repository.
            real_name = filled(re.sub("^dot-", ".", name))
            offered[real_name] = filled(files.read_text(Path(file)))
    return offered


def _folder_inputs(folder: str) -> str:
    if not folder:
        return ""
    name = re.sub("[^a-z0-9]+", "-", folder.lower()).strip("-")
    if not name[:1].isalpha():
        name = f"dagship-{name}".rstrip("-")
    return f"\n      project_dir: {json.dumps(folder)}\n      name: {json.dumps(name)}"


def _gitlab_include(kit: KitAddress, is_on_same_server: bool) -> str:
    """`include: remote` is anonymous, so only `include: project` reaches a private or internal copy."""
    template = "ci/gitlab/pipeline.yml"
    if is_on_same_server:
        return f'project: {kit.path}\n    ref: "{kit.ref}"\n    file: {template}'
    return f"remote: {kit.public_url(template)}"


def editor_files() -> dict[str, str]:
    """A JSON schema for each kind of config file, and the VS Code settings that apply them."""
    texts, patterns = {}, {}
    for name, (model, globs) in schemas.FILES.items():
        path = f"{_SCHEMAS}/{name}.json"
        texts[path] = json.dumps(schemas.schema(model), indent=1)
        patterns[f"./{path}"] = globs
    texts[".vscode/settings.json"] = json.dumps({"yaml.schemas": patterns}, indent=2)
    return texts
