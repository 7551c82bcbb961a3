#!/usr/bin/env bash
# Times AlexNet on rehearsed hosts at 1 Gbit/s, beside DDP and without encryption.
# Usage: bench/links.sh [speed] [encryption]. Needs root. Exits 1 on a miss.
set -euo pipefail
# shellcheck source=bench/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_pytorch
exec python3 -m bench.links "$@"
