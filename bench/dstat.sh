#!/usr/bin/env bash
# Checks that gradwire stat and Debian's dstat report one load alike. Exits 1 on a miss.
# Usage: bench/dstat.sh [--seconds N]
set -euo pipefail
# shellcheck source=bench/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_packages dstat
exec python3 -m bench.dstat "$@"
