"""Building with buildah, which needs no daemon."""

import tempfile
from pathlib import Path

from dagship import files
from dagship.delivery.images import credentials
from dagship.delivery.images.build import ImageBuild
from dagship.errors import CheckFailed, ServiceFailed, Where
from dagship.system import process


def build(image: ImageBuild) -> None:
    buildah = process.require("buildah", "Install it, or choose another --builder.")
    argv = [buildah, "bud", "--layers", *image.options(), f"--tag={image.name}", str(image.context_dir)]
    if process.stream(argv, image.folder).code:
        raise CheckFailed(
            "the image does not build", Where(image.context_dir / "Dockerfile"), "buildah's reason is above."
        )
    if not image.push:
        return
    with tempfile.TemporaryDirectory() as scratch:
        auth = Path(scratch) / "auth.json"
        files.write(auth, credentials.docker_config(image.name.host))
        argv = [buildah, "push", f"--authfile={auth}", f"--tls-verify={not image.name.is_loopback}"]
        if process.stream([*argv, str(image.name)], image.folder).code:
            raise ServiceFailed(f"cannot push {image.name}", fix="buildah's reason is above.")
