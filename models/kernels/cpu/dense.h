// Dense layers on the CPU, tuned for a batch that is much smaller than the weights. Each pass reads
// or writes the weights' memory once, in long runs.
#pragma once

#include "models/kernels/backend.h"

namespace gradwire {

size_t FastDenseScratch(const DenseShape& shape, int batch, int threads);
void FastDenseForward(const DenseShape& shape, const Operands& io, int threads);
void FastDenseBackward(const DenseShape& shape, const Operands& io, int threads);

}  // namespace gradwire
