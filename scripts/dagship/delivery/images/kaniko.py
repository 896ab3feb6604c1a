"""The script for kaniko's job. That image has busybox and `executor`, and nothing else."""

import shlex
from pathlib import Path

from dagship import files
from dagship.delivery.images.job import Job

SCRIPT = "kaniko.sh"


def prepare(job: Job) -> None:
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
        'exec executor --context="$here/context" --dockerfile="$here/context/Dockerfile"',
        *map(shlex.quote, arguments),
    ]
    lines += [f'--digest-file="$here/{job.digest_file.name}"'] if job.push else []
    # Artifacts can lose file modes on their way here.
    modes = "".join(f'chmod +x "$here"/context/{shlex.quote(name)}\n' for name in sorted(job.context.executable))
    _write(job.folder, 'here=$(cd "$(dirname "$0")" && pwd)\n' + modes + " \\\n  ".join(lines))


def nothing_to_build(folder: Path, reason: str) -> None:
    _write(folder, f"echo {shlex.quote(f'skipped: {reason}')}")


def _write(folder: Path, body: str) -> None:
    files.write(
        folder / SCRIPT,
        f"#!/bin/sh\n# Run this only in kaniko's own container: executor overwrites the file system.\nset -eu\n{body}\n",
    )
