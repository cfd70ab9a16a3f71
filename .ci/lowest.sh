#!/bin/bash
# Installs hmwave as a user would, beside the lowest declared version of each dependency, and uses it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"${PYTHON:-python3}" -m venv venv
venv/bin/python "$root/.ci/lowest.py" netcdf | tee lowest.txt | xargs echo Lowest versions:
venv/bin/pip install --quiet --disable-pip-version-check --no-compile --prefer-binary \
    --requirement lowest.txt "$root[netcdf]"
venv/bin/hmwave demo
venv/bin/python -W error::RuntimeWarning -c 'import numpy, netCDF4; netCDF4.Dataset("a.nc", "w").close()'
