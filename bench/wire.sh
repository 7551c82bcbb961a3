#!/usr/bin/env bash
# Measures the exchange, the server's memory, growth and the lossy options. Exits 1 on a miss.
# Usage: bench/wire.sh [exchange] [server_memory] [growth] [lossy]
set -euo pipefail
# shellcheck source=bench/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_packages libbenchmark-dev
"$root/scripts/build.sh" -DGRADWIRE_BENCHMARKS=ON
exec python3 -m bench.wire "$@"
