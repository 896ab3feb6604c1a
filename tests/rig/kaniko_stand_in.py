"""Takes the place of kaniko's executor, which would overwrite this machine. It knows only kaniko's documented flags."""

import argparse
import subprocess

flags = argparse.ArgumentParser(allow_abbrev=False)
for name in ("context", "dockerfile", "digest-file", "cache-repo"):
    flags.add_argument(f"--{name}")
for name in ("cache", "compressed-caching"):
    flags.add_argument(f"--{name}", choices=["true", "false"])
for name in ("destination", "build-arg", "label"):
    flags.add_argument(f"--{name}", action="append", default=[])
for name in ("no-push", "no-push-cache"):
    flags.add_argument(f"--{name}", action="store_true")
flags.add_argument("--push-retry", type=int)
given = flags.parse_args()
assert given.destination or given.no_push, "You must provide --destination, or use --no-push"

options = [f"--build-arg={value}" for value in given.build_arg] + [f"--label={value}" for value in given.label]
name = given.destination[0] if given.destination else "unnamed"
subprocess.run(["buildah", "bud", *options, "--file", given.dockerfile, "--tag", name, given.context], check=True)
pushes = [] if given.no_push else list(given.destination)
if given.cache == "true" and not given.no_push_cache:
    pushes.insert(0, f"{given.cache_repo}:layer")
for destination in pushes:
    digest = [f"--digestfile={given.digest_file}"] if given.digest_file else []
    subprocess.run(["buildah", "push", "--quiet", *digest, name, f"docker://{destination}"], check=True)
