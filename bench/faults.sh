#!/usr/bin/env bash
# Measures what stragglers, checkpoints and comings and goings cost. Exits 1 on a missed target.
# Usage: bench/faults.sh [backup] [saving] [churn] [in_a_row] [huge]
set -euo pipefail
# shellcheck source=bench/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

exec python3 -m bench.faults "$@"
