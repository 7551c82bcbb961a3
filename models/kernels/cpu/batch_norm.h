// Backend's batch normalisation. Threads share the channels, so their number changes no result.
#pragma once

#include "models/kernels/backend.h"

namespace gradwire {

void FastBatchNormForward(const BatchNormShape& shape, bool training, const Operands& io,
                          int threads);
void FastBatchNormBackward(const BatchNormShape& shape, float share, const Operands& io,
                           int threads);

}  // namespace gradwire
