#!/usr/bin/env bash
# Times the kernels, the store and the transport.
# Usage: bench/micro.sh [Google Benchmark's options], such as --benchmark_filter=Store
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"

install_packages libbenchmark-dev
"$root/scripts/build.sh" -DGRADWIRE_BENCHMARKS=ON
exec "$build_dir/bin/gradwire-micro" --benchmark_counters_tabular "$@"
