"""Dataform's CLI and a project's packages, installed once by npm into the user's cache."""

import json
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dagship import files, log
from dagship.engines.dataform.project import DataformProject
from dagship.errors import BadInput, DagshipError, ServiceFailed, Where
from dagship.system import process, toolbox

CLI = "@dataform/cli"
# A CLI runs only cores of its own major version, and none newer than itself.
_KNOWN_CLI = {2: (2, 6, 7), 3: (3, 0, 69)}
_GET_NODE = "Install Node.js 20 or later with npm, such as by `apt-get install nodejs npm` or `brew install node`."


def node() -> str:
    return process.require("node", _GET_NODE)


def cli_version(project: DataformProject) -> str:
    if project.core[0] < min(_KNOWN_CLI):
        raise BadInput("Dataform's core must be version 2 or later", Where(project.file), "Upgrade it.")
    return project.config.cli_version or ".".join(map(str, max(project.core, _KNOWN_CLI.get(project.core[0], ()))))


def cli(project: DataformProject) -> Path:
    return _installed({CLI: cli_version(project)}, None, project.file) / CLI / "bundle.js"


def packages(project: DataformProject) -> Path:
    """A node_modules folder. Local packages are copied in, because Dataform's sandbox follows no link."""
    dependencies, contents = dict(project.package["dependencies"]), []
    for name, spec in dependencies.items():
        if local := re.fullmatch(r"(?:file:|(?=[./]))(.+)", spec):
            path = (project.root / local[1]).resolve()
            dependencies[name] = f"file:{path}"
            found = [
                file
                for _, file in files.walk(path, path, {"node_modules", project.root.name})
                if file.endswith((".js", ".json"))
            ]
            contents += [files.sha256(files.read(file)) for file in (found if path.is_dir() else [str(path)])]
    lock = project.root / "package-lock.json"
    source = path if (path := project.root / "package.json").is_file() else project.file
    return _installed(dependencies, lock.read_bytes() if lock.is_file() else None, source, *contents)


def _installed(dependencies: Mapping[str, str], lock: bytes | None, source: Path, *contents: str) -> Path:
    names = " ".join(f"{name}@{spec}" for name, spec in dependencies.items())

    def install(folder: Path) -> None:
        npm = process.require("npm", _GET_NODE)
        log.say(f"Installing {names} (once, into {folder})")
        # Only the packages enter the cache, which CI jobs share: .npmrc and the lists of addresses can hold tokens.
        with tempfile.TemporaryDirectory(prefix="dagship-") as name:
            scratch = Path(name)
            files.write(scratch / "package.json", json.dumps({"dependencies": dependencies}))
            if lock:
                files.write(scratch / "package-lock.json", lock)
            if (source.parent / ".npmrc").is_file():
                shutil.copy(source.parent / ".npmrc", scratch)
            options = ["--ignore-scripts", "--install-links", "--no-audit", "--no-fund", "--loglevel=error"]
            done = process.stream([npm, "install", *options], scratch)
            if not done.code:
                (scratch / "node_modules" / ".package-lock.json").unlink(missing_ok=True)
                folder.mkdir()
                shutil.move(scratch / "node_modules", folder)
        if done.code:
            kind: type[DagshipError] = BadInput if re.search("ETARGET|E404|ENOENT", done.output) else ServiceFailed
            raise kind(
                f"cannot install {names}",
                Where(source),
                f"Try `npm install {names}`. For another CLI, set cli_version in dataform.yml.",
            )

    return toolbox.once(f"npm-{files.fingerprint(dependencies, lock, contents)[:12]}", install) / "node_modules"
