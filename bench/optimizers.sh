#!/usr/bin/env bash
# Checks every optimizer, schedule and kind of clipping against PyTorch's or TensorFlow's. Exits 1 on
# a miss.
# Usage: bench/optimizers.sh [case...]; --help lists the cases
set -euo pipefail
# shellcheck source=bench/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_pytorch
install_tensorflow
exec "$cache_dir/peers-torch/bin/python" -m bench.optimizers "$@"
