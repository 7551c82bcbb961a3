#include "common/tensors/random_weights.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/base/random.h"

namespace gradwire {
namespace {

// The Box-Muller transform: two normal values from each draw.
void DrawNormal(uint64_t key, float stddev, std::span<float> values) {
  for (size_t i = 0; i < values.size(); i += 2) {
    const uint64_t bits = RandomBits(key, i);
    const float radius = stddev * std::sqrt(-2 * std::log(1 - UnitFloat(bits)));
    const float angle = 2 * std::numbers::pi_v<float> * UnitFloat(bits << 24);
    const float across = radius * std::cos(angle);
    const float up = radius * std::sin(angle);
    values[i] = across;
    if (i + 1 < values.size()) values[i + 1] = up;
  }
}

}  // namespace

void DrawRandomWeights(std::span<const TensorSpec> tensors, uint64_t seed,
                       std::span<float> weights) {
  const uint64_t key = RandomKey(seed, RandomUse::kInitialWeights);
  for (size_t index = 0; index < tensors.size(); ++index) {
    const std::span<float> values = weights.first(tensors[index].size());
    weights = weights.subspan(values.size());
    if (tensors[index].initial_stddev == 0) {
      std::fill(values.begin(), values.end(), 0.0F);
    } else {
      DrawNormal(RandomBits(key, index), tensors[index].initial_stddev, values);
    }
  }
}

}  // namespace gradwire
