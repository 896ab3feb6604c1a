"""Building with buildah, which needs no daemon."""

import tempfile
from pathlib import Path

from dagship import files
from dagship.delivery.images import credentials
from dagship.delivery.images.build import ImageBuild
from dagship.errors import CheckFailed, ServiceFailed, Where
from dagship.system import process


def build(job: ImageBuild) -> None:
    buildah = process.require("buildah", "Install it, or choose another --builder.")
    argv = [buildah, "bud", "--layers", *job.options(), f"--tag={job.name}", str(job.context_dir)]
    if process.stream(argv, job.folder).code:
        raise CheckFailed(
            "the image does not build", Where(job.context_dir / "Dockerfile"), "buildah's reason is above."
        )
    if not job.push:
        return
    with tempfile.TemporaryDirectory() as scratch:
        auth = Path(scratch) / "auth.json"
        files.write(auth, credentials.docker_config(job.name.host))
        argv = [buildah, "push", f"--authfile={auth}", f"--tls-verify={not job.name.is_loopback}"]
        if process.stream([*argv, str(job.name)], job.folder).code:
            raise ServiceFailed(f"cannot push {job.name}", fix="buildah's reason is above.")
