#!/usr/bin/env bash
# Checks the accuracy of mnist_cnn and cifar10, and their speed beside PyTorch. Exits 1 on a miss.
# Usage: bench/models.sh [mnist_cnn] [cifar10] [--mnist PATH] [--cifar PATH]; --help lists the rest
set -euo pipefail
# shellcheck source=bench/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_pytorch
exec python3 -m bench.models "$@"
