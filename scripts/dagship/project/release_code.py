"""Whether a release's engine tasks run the release's own code. Its DAG files only say where the code is."""

import re
from collections.abc import Mapping

from dagship.delivery.releases.record import Release
from dagship.errors import DagshipError
from dagship.project import Project
from dagship.writers.python import inline


def is_pinned(release: Release) -> bool:
    return re.search(r"@sha256:[0-9a-f]{64}$", release.image or "") is not None


def outside_source(release: Release) -> str | None:
    """What the engine's tasks run, in words, where the release does not fix it."""
    is_named_by_its_inputs = release.image is not None and release.image == release.image_name
    if release.engine is None or is_pinned(release) or is_named_by_its_inputs:
        return None
    if release.image:
        return f"whichever image {release.image} names when they start"
    return "whichever version of the project the worker has"


def runs_this_checkout(project: Project, release: Release, content: Mapping[str, bytes]) -> bool:
    """Whether the worker is on this machine, and reads the project from the folder that we are in."""
    if release.engine is None or release.image or project.require_site().dags_address.scheme:
        return False
    folder = inline(str(project.root)).encode()
    return any(folder in data for data in content.values())


def checkout_matches(project: Project, release: Release) -> bool:
    try:
        return project.plugin is not None and project.plugin.is_version(release.engine)
    except DagshipError:
        # The release compiled, so a checkout that does not is another version.
        return False
