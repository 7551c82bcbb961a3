#pragma once

#include <cstdint>
#include <span>

#include "models/kernels/backend.h"

namespace gradwire {

// The exponentials of a group of examples are one vectorised loop, however few the classes. The
// score is summed in the examples' order, whatever the threads.
Score FastSoftmaxLossForward(int classes, std::span<const int32_t> labels, const Operands& io,
                             int threads);
void FastSoftmaxLossBackward(int classes, std::span<const int32_t> labels, float scale,
                             const Operands& io, int threads);

}  // namespace gradwire
