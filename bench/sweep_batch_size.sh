#!/usr/bin/env bash
# Builds, then sweeps the batch size with the course's recipe: logistic regression on MNIST, three
# workers, ten epochs of plain SGD at 0.01.
# Usage: bench/sweep_batch_size.sh [flags of gradwire sweep], which override those below
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"

"$root/scripts/build.sh"
exec "$build_dir/bin/gradwire" sweep --config "$root/configs/logreg_course.pbtxt" \
  --mode sync,async --batch_size 10,50,100,200,500 "$@"
