#!/usr/bin/env bash
# Checks logistic regression's test accuracy against its targets. Exits 1 on a miss.
# Usage: bench/accuracy.sh [course] [defaults] [--mnist PATH]
set -euo pipefail
# shellcheck source=bench/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

exec python3 -m bench.accuracy "$@"
