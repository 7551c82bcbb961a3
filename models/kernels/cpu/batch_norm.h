// Batch normalisation on the CPU. Each channel is summed by one thread, from the first row to the
// last.
#pragma once

#include "models/kernels/backend.h"

namespace gradwire {

void FastBatchNormForward(const BatchNormShape& shape, bool training, const Operands& io,
                          int threads);
void FastBatchNormBackward(const BatchNormShape& shape, float share, const Operands& io,
                           int threads);

}  // namespace gradwire
