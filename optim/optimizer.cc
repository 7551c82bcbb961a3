#include "optim/optimizer.h"

#include <algorithm>
#include <array>

#include "common/base/vectorized.h"
#include "optim/flush_denormals.h"

namespace gradwire {

GRADWIRE_VECTORIZED void AddFloats(const float* a, const float* b, size_t size, float* sum) {
  const FlushDenormals flush;
#pragma omp simd
  for (size_t i = 0; i < size; ++i) sum[i] = a[i] + b[i];
}

void Optimizer::Apply(const OptimizerStep& step, std::span<const float* const> gradients) const {
  const FlushDenormals flush;
  if (gradients.size() == 1) return ApplyGradient(step, gradients[0]);

  alignas(64) std::array<float, 2048> sum;  // stays in the first-level cache
  for (size_t first = 0; first < step.size; first += sum.size()) {
    OptimizerStep tile = step;
    tile.size = std::min(sum.size(), step.size - first);
    tile.from += first;
    tile.to += first;
    const float* so_far = gradients[0] + first;
    for (const float* gradient : gradients.subspan(1)) {
      AddFloats(so_far, gradient + first, tile.size, sum.data());
      so_far = sum.data();
    }
    ApplyGradient(tile, sum.data());
  }
}

}  // namespace gradwire
