#!/usr/bin/env bash
# Times a PyTorch script under gradwire.torch and under DistributedDataParallel. Exits 1 below 0.9x.
# Usage: bench/programs.sh [--pairs N] [--steps N]
set -euo pipefail
# shellcheck source=bench/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_pytorch
"$root/scripts/build_python.sh" "$cache_dir/peers-torch/bin/python"
exec python3 -m bench.programs "$@"
