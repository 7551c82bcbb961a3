// Backend's dense kernels, made for a batch that is small beside the weights: each pass reads or
// writes the weights' memory once, in long runs.
#pragma once

#include "models/kernels/backend.h"

namespace gradwire {

size_t FastDenseScratch(const DenseShape& shape, int batch, int threads);
void FastDenseForward(const DenseShape& shape, const Operands& io, int threads);
void FastDenseBackward(const DenseShape& shape, const Operands& io, int threads);

}  // namespace gradwire
