#!/usr/bin/env bash
# Times the kernels, the store and the transport. The cases named Products/ put our matrix products
# beside Eigen's and oneDNN's.
# Usage: bench/micro.sh [Google Benchmark's options], such as --benchmark_filter=Store
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"

install_packages libbenchmark-dev libdnnl-dev
"$root/scripts/build.sh" -DGRADWIRE_BENCHMARKS=ON -DGRADWIRE_BENCHMARK_LIBRARIES=ON
exec "$build_dir/bin/gradwire-micro" --benchmark_counters_tabular "$@"
