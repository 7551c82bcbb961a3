#!/usr/bin/env bash
# Runs pytest on the programs that are built already. Exits 77, a skip to CTest, without pytest.
# Usage: tests/python/run.sh [pytest options]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/common.sh"

python=${GRADWIRE_PYTHON:-$build_dir/python/bin/python3}
command -v "$python" >/dev/null || python=python3
if ! "$python" -c 'import matplotlib, pytest, tensorboard' 2>/dev/null; then
  say "Skipped: run scripts/setup_python.sh tests/python/requirements.txt first."
  exit 77
fi
# The tests start Python hundreds of times, and each start is quicker so.
unset PYTHONDONTWRITEBYTECODE
export OPENBLAS_NUM_THREADS=1
export GRADWIRE_BIN=${GRADWIRE_BIN:-$build_dir/bin}
exec "$python" -m pytest "${@:-$root/tests/python}"
