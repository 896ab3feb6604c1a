"""Prepare the context, build, push, and record the digest."""

import os
from pathlib import Path

from dagship import files
from dagship.delivery.images import buildah, credentials, docker, kaniko
from dagship.delivery.images.build import ImageBuild
from dagship.delivery.images.registry import Registry
from dagship.errors import BadInput, ServiceFailed
from dagship.forge import login
from dagship.project import Project, image_choice
from dagship.stages.outcome import Outcome, skipped


def run(project: Project, builder: str = "auto", *, push: bool = True) -> Outcome:
    folder = project.build / "image"
    kaniko.clear(folder)
    if not image_choice.is_ours_to_build(project):
        reason = "the image is built elsewhere" if project.settings.image.repository else "no image is configured"
        kaniko.nothing_to_build(folder, reason)
        return skipped(reason)
    will_push = push and image_choice.uses_registry(project) and not project.job.is_unreviewed
    build = image_choice.planned_build(project, push=will_push)
    if build.push:
        if digest := _digest_in_registry(build):
            kaniko.nothing_to_build(folder, f"the registry has {build.name}")
            return Outcome(f"the registry already has {_record(build, digest)}")
        build.digest_file.unlink(missing_ok=True)
    build.context.write(build.context_dir)
    if builder == "kaniko":
        return _prepare_for_kaniko(build)
    if builder == "auto" and (missing := _why_no_docker()):
        return skipped(f"{missing}; only the context was prepared")
    if builder == "buildah":
        buildah.build(build)
    else:
        docker.build(build)
    if not build.push:
        return Outcome(f"built {build.name}; not pushed")
    digest = _digest_in_registry(build)
    if not digest:
        raise ServiceFailed(f"the registry does not have {build.name} after the push")
    return Outcome(f"pushed {_record(build, digest)}")


def _digest_in_registry(build: ImageBuild) -> str | None:
    return Registry(build.name).digest(str(build.name.tag))


def _prepare_for_kaniko(build: ImageBuild) -> Outcome:
    kaniko.prepare(build, login.federation({"file": kaniko.TOKEN_FILE}))
    if not build.push:
        return Outcome(f"prepared {build.name} for kaniko, which will push nothing")
    if path := os.environ.get("DAGSHIP_KANIKO_AUTH_FILE"):
        # Where kaniko runs beside this job, as on GitHub, it gets this job's login.
        files.write(Path(path), credentials.docker_config(build.name.host))
    return Outcome(f"prepared {build.name} for kaniko")


def _why_no_docker() -> str | None:
    try:
        docker.connect()
    except (BadInput, ServiceFailed) as error:
        return str(error)
    return None


def _record(build: ImageBuild, digest: str) -> str:
    Registry(build.name).tag(digest, *build.more_tags)
    files.write(build.digest_file, digest)
    return str(build.name.pinned(digest))
