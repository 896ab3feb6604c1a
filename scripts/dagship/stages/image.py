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
    job = image_choice.job(project, push=push and image_choice.uses_registry(project) and not project.job.is_unreviewed)
    if job.push and (digest := Registry(job.name).digest(str(job.name.tag))):
        kaniko.nothing_to_build(folder, f"the registry has {job.name}")
        return Outcome(f"the registry already has {_record(job, digest)}")
    if job.push:
        job.digest_file.unlink(missing_ok=True)
    job.context.write(job.context_dir)
    if builder == "kaniko":
        kaniko.prepare(job, login.federation({"file": kaniko.TOKEN_FILE}))
        if job.push and (path := os.environ.get("DAGSHIP_KANIKO_AUTH_FILE")):
            # Where kaniko runs beside this job, as on GitHub, it gets this job's login.
            files.write(Path(path), credentials.docker_config(job.name.host))
        return Outcome(f"prepared {job.name} for kaniko{'' if job.push else ', which will push nothing'}")
    if builder == "auto" and (missing := _why_no_docker()):
        return skipped(f"{missing}; only the context was prepared")
    (buildah if builder == "buildah" else docker).build(job)
    if not job.push:
        return Outcome(f"built {job.name}; not pushed")
    if not (digest := Registry(job.name).digest(str(job.name.tag))):
        raise ServiceFailed(f"the registry does not have {job.name} after the push")
    return Outcome(f"pushed {_record(job, digest)}")


def _why_no_docker() -> str | None:
    try:
        docker.connect()
    except (BadInput, ServiceFailed) as error:
        return str(error)
    return None


def _record(job: ImageBuild, digest: str) -> str:
    Registry(job.name).tag(digest, *job.more_tags)
    files.write(job.digest_file, digest)
    return str(job.name.pinned(digest))
