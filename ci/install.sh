#!/bin/sh
# Installs the checkout of dagship that holds this script into the folder "$1", at the pinned versions.
set -eu
kit=$(cd "$(dirname "$0")/.." && pwd)
python3 -m venv "$1"
"$1/bin/python" -m pip install --quiet --disable-pip-version-check --constraint "$kit/constraints.txt" uv
cd "$kit"
"$1/bin/uv" pip install --quiet --python "$1" --constraint constraints.txt ".[${DAGSHIP_EXTRAS:-google,s3,duckdb}]"
