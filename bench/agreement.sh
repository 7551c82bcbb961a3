#!/usr/bin/env bash
# Checks that gradwire and PyTorch change the same weights alike. Exits 1 on a miss.
# Usage: bench/agreement.sh [case...]; --help lists the cases
set -euo pipefail
# shellcheck source=bench/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_pytorch
exec "$cache_dir/peers-torch/bin/python" -m bench.agreement "$@"
