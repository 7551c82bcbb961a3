#pragma once

#include <cstdint>
#include <span>

#include "common/tensors/tensor_spec.h"

namespace gradwire {

// Fills the flat array `weights` as each tensor's spec asks.
void DrawRandomWeights(std::span<const TensorSpec> tensors, uint64_t seed,
                       std::span<float> weights);

}  // namespace gradwire
