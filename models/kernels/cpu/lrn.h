// Local response normalisation of one example on the CPU. A beta of 0.75 is computed with two
// square roots, and any other with the slower std::pow.
#pragma once

#include "models/kernels/backend.h"

namespace gradwire {

// Whether a pixel's channels fit the kernels' buffers, which are on the stack.
bool FastLrnSupports(const LrnShape& shape);

void LrnExampleForward(const LrnShape& shape, const Operands& io);
void LrnExampleBackward(const LrnShape& shape, const Operands& io);

}  // namespace gradwire
