"""The script for kaniko's job. That image has busybox and `executor`, and nothing else."""

import io
import json
import shlex
import tarfile
import time
from collections.abc import Mapping
from pathlib import Path

from dagship import files
from dagship.delivery.images.build import ImageBuild
from dagship.delivery.images.context import Context

SCRIPT = "kaniko.sh"
ARCHIVE = "context.tar"
# This file says that nothing is left to do: the build has passed, or there was nothing to build.
BUILT = "built"
# kaniko keeps /kaniko out of the image, and leaves it alone while it builds.
TOKEN_FILE = "/kaniko/id-token"

_START = """#!/bin/sh
# Run this only in kaniko's own container: executor overwrites the file system.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
"""
_LOGIN = """if [ -n "${{DAGSHIP_ID_TOKEN:-}}" ] && [ -z "${{GOOGLE_APPLICATION_CREDENTIALS:-}}" ]; then
  printf %s "$DAGSHIP_ID_TOKEN" > {token_file}
  printf %s {credentials} > /kaniko/google.json
  export GOOGLE_APPLICATION_CREDENTIALS=/kaniko/google.json
fi
"""
# A runner may unpack this job's artifacts over those of an earlier one, and artifacts can lose file modes.
# So the context travels as one archive, which is checked and then unpacked into a new folder.
_UNPACK = """rm -f "$here/{built}"
if [ "$(sha256sum < "$here/{archive}")" != "{checksum}  -" ]; then
  echo "{archive} is not the one that this script was written for. Run dagship image again." >&2
  exit 4
fi
umask 022
context=$(mktemp -d "$here/unpacked.XXXXXX")
trap 'rm -rf "$context" || :' EXIT
chmod 755 "$context"
tar -xf "$here/{archive}" -C "$context"
"""


def prepare(image: ImageBuild, federation: Mapping[str, object] | None) -> None:
    """`federation` is Google's credential file for a token at TOKEN_FILE."""
    archive = _pack(image.context)
    files.write(image.folder / ARCHIVE, archive)
    script = _START + _UNPACK.format(built=BUILT, archive=ARCHIVE, checksum=files.sha256(archive))
    if federation and image.push:
        script += _LOGIN.format(token_file=TOKEN_FILE, credentials=shlex.quote(json.dumps(federation)))
    script += f'{_command(image)}\n: > "$here/{BUILT}"\n'
    files.write(image.folder / SCRIPT, script)


def nothing_to_build(folder: Path, reason: str) -> None:
    files.write(folder / SCRIPT, f"{_START}echo {shlex.quote(f'skipped: {reason}')}\n")
    files.write(folder / BUILT, "")


def clear(folder: Path) -> None:
    for name in (SCRIPT, ARCHIVE, BUILT):
        (folder / name).unlink(missing_ok=True)


def is_waiting(folder: Path) -> bool:
    """Whether an image was prepared for kaniko and has not been built."""
    return (folder / SCRIPT).exists() and not (folder / BUILT).exists()


def _command(image: ImageBuild) -> str:
    arguments = image.options()
    for tag in (image.name.tag, *image.more_tags):
        arguments.append(f"--destination={image.name.repository}:{tag}")
    if image.push:
        # Only RUN layers are cached: cached COPY layers have shipped old files.
        arguments += [
            "--cache=true",
            f"--cache-repo={image.name.repository}/cache",
            "--compressed-caching=false",
            "--push-retry=3",
        ]
    else:
        arguments += ["--no-push", "--no-push-cache"]
    lines = ['executor --context="$context" --dockerfile="$context/Dockerfile"', *map(shlex.quote, arguments)]
    if image.push:
        lines.append(f'--digest-file="$here/{image.digest_file.name}"')
    return " \\\n  ".join(lines)


def _pack(context: Context) -> bytes:
    packed = io.BytesIO()
    # The files get a real date, because Python cannot make a wheel from files that are older than 1980.
    now = int(time.time())
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, data in context.files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            member.mtime = now
            member.mode = 0o755 if name in context.executable else 0o644
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()
