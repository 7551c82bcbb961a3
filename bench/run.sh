#!/usr/bin/env bash
# Measures gradwire's speed beside PyTorch and TensorFlow.
# Usage: bench/run.sh [workload...] [--data PATH] [--pairs N]; --help lists the workloads
set -euo pipefail
# shellcheck source=bench/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_packages iproute2
install_pytorch

# TensorFlow's servers run any graph they are sent, and listen on every interface whatever address
# they are given. So both sides run in a network namespace that has nothing but loopback.
isolated=(unshare --net)
((EUID == 0)) || isolated+=(--map-root-user)
isolated+=(sh -c 'ip link set lo up && exec "$@"' sh)
if "${isolated[@]}" true 2>/dev/null; then
  install_tensorflow
  exec "${isolated[@]}" python3 -m bench.speed "$@"
fi
say "Leaving TensorFlow out: keeping it on loopback takes a network namespace; try again as root."
exec python3 -m bench.speed --no_tensorflow "$@"
