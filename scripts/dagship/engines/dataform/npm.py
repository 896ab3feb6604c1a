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
# A dependency is a path on this machine if it starts with `file:`, a dot or a slash.
_LOCAL_PACKAGE = re.compile(r"(?:file:|(?=[./]))(.+)")
_GET_NODE = "Install Node.js 20 or later with npm, such as by `apt-get install nodejs npm` or `brew install node`."


def node() -> str:
    return process.require("node", _GET_NODE)


def cli_version(project: DataformProject) -> str:
    if project.core[0] < min(_KNOWN_CLI):
        raise BadInput("Dataform's core must be version 2 or later", Where(project.file), "Upgrade it.")
    if project.config.cli_version:
        return project.config.cli_version
    known = _KNOWN_CLI.get(project.core[0], ())
    return ".".join(map(str, max(project.core, known)))


def cli(project: DataformProject) -> Path:
    return _installed({CLI: cli_version(project)}, lock=None, source=project.file) / CLI / "bundle.js"


def packages(project: DataformProject) -> Path:
    """A node_modules folder. Local packages are copied in, because Dataform's sandbox follows no link."""
    dependencies = dict(project.package["dependencies"])
    local_hashes = []
    for name, spec in dependencies.items():
        if local := _LOCAL_PACKAGE.fullmatch(spec):
            path = (project.root / local[1]).resolve()
            dependencies[name] = f"file:{path}"
            local_hashes += _hashes_of_local_package(path, project)
    lock_file = project.root / "package-lock.json"
    package_file = project.root / "package.json"
    return _installed(
        dependencies,
        lock=lock_file.read_bytes() if lock_file.is_file() else None,
        source=package_file if package_file.is_file() else project.file,
        local_hashes=tuple(local_hashes),
    )


def _hashes_of_local_package(path: Path, project: DataformProject) -> list[str]:
    """The package is a folder or an archive. It can change while its path stays, so its content keys the cache."""
    if not path.is_dir():
        return [files.sha256(files.read(str(path)))]
    inside = [file for _, file in files.walk(path, path, {"node_modules", project.root.name})]
    return [files.sha256(files.read(file)) for file in inside if file.endswith((".js", ".json"))]


def _installed(
    dependencies: Mapping[str, str], *, lock: bytes | None, source: Path, local_hashes: tuple[str, ...] = ()
) -> Path:
    """The cached node_modules folder. `source` is the file that asks for the packages, and errors point to it."""
    key = files.fingerprint(dependencies, lock, local_hashes)[:12]
    folder = toolbox.once(f"npm-{key}", lambda folder: _install(dependencies, lock, source, folder))
    return folder / "node_modules"


def _install(dependencies: Mapping[str, str], lock: bytes | None, source: Path, folder: Path) -> None:
    names = " ".join(f"{name}@{spec}" for name, spec in dependencies.items())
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
        if done.code:
            # These codes of npm's mean that the version, the package or the file does not exist.
            kind: type[DagshipError] = BadInput if re.search("ETARGET|E404|ENOENT", done.output) else ServiceFailed
            raise kind(
                f"cannot install {names}",
                Where(source),
                f"Try `npm install {names}`. For another CLI, set cli_version in dataform.yml.",
            )
        (scratch / "node_modules" / ".package-lock.json").unlink(missing_ok=True)
        folder.mkdir()
        shutil.move(scratch / "node_modules", folder)
