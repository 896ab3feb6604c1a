"""The script for kaniko's job. That image has busybox and `executor`, and nothing else."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

from dagship import files
from dagship.delivery.images.job import Job

SCRIPT = "kaniko.sh"
# Left by the script when the build has passed.
BUILT = "built"
# kaniko keeps /kaniko out of the image, and leaves it alone while it builds.
TOKEN_FILE = "/kaniko/id-token"
_LOGIN = f"""if [ -n "${{{{DAGSHIP_ID_TOKEN:-}}}}" ] && [ -z "${{{{GOOGLE_APPLICATION_CREDENTIALS:-}}}}" ]; then
  printf %s "$DAGSHIP_ID_TOKEN" > {TOKEN_FILE}
  printf %s {{}} > /kaniko/google.json
  export GOOGLE_APPLICATION_CREDENTIALS=/kaniko/google.json
fi
"""


def prepare(job: Job, federation: Mapping[str, object] | None) -> None:
    """`federation` is Google's credential file for a token at TOKEN_FILE."""
    arguments = job.options() + [f"--destination={job.name.repository}:{tag}" for tag in (job.name.tag, *job.more_tags)]
    if job.push:
        # Only RUN layers are cached: cached COPY layers have shipped old files.
        arguments += [
            "--cache=true",
            f"--cache-repo={job.name.repository}/cache",
            "--compressed-caching=false",
            "--push-retry=3",
        ]
    else:
        arguments += ["--no-push", "--no-push-cache"]
    lines = [
        'executor --context="$here/context" --dockerfile="$here/context/Dockerfile"',
        *map(shlex.quote, arguments),
    ]
    lines += [f'--digest-file="$here/{job.digest_file.name}"'] if job.push else []
    # Artifacts can lose file modes on their way here.
    modes = "".join(f'chmod +x "$here"/context/{shlex.quote(name)}\n' for name in sorted(job.context.executable))
    login = _LOGIN.format(shlex.quote(json.dumps(federation))) if federation and job.push else ""
    _write(
        job.folder,
        login + 'here=$(cd "$(dirname "$0")" && pwd)\n' + modes + " \\\n  ".join(lines) + f'\n: > "$here/{BUILT}"',
    )


def nothing_to_build(folder: Path, reason: str) -> None:
    _write(folder, f"echo {shlex.quote(f'skipped: {reason}')}\n" + f': > "$(dirname "$0")/{BUILT}"')


def _write(folder: Path, body: str) -> None:
    files.write(
        folder / SCRIPT,
        f"#!/bin/sh\n# Run this only in kaniko's own container: executor overwrites the file system.\nset -eu\n{body}\n",
    )
