#!/bin/bash
# Runs tests/schedulers against throwaway clusters. Further arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"  # munged insists that everyone can reach its socket
export TMPDIR=$scratch SGE_TEST_DIR=$scratch/sge
.ci/sge-up.sh fetch
# The tests mostly wait, so there are more workers than cores.
timeout --signal=KILL 15m .ci/isolated.sh .ci/sge-up.sh run \
    .venv/bin/pytest tests/schedulers -n 3 --dist loadgroup "$@"
