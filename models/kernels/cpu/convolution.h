// Convolution on the CPU. It picks an algorithm, and runs it on one group of channels after
// another.
#pragma once

#include "models/kernels/backend.h"

namespace gradwire {

size_t FastConvolutionScratch(const ConvolutionShape& shape, int batch, int threads);
void FastConvolutionForward(const ConvolutionShape& shape, const Operands& io, int threads);
void FastConvolutionBackward(const ConvolutionShape& shape, const Operands& io, int threads);

}  // namespace gradwire
