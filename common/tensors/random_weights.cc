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

void Draw(const TensorSpec& tensor, uint64_t key, std::span<float> values) {
  const float stddev = tensor.initial_stddev;
  if (stddev == 0) return std::fill(values.begin(), values.end(), 0.0F);
  if (tensor.initial_spread == Spread::kUniform) {
    const float limit = std::numbers::sqrt3_v<float> * stddev;
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = limit * (2 * UnitFloat(RandomBits(key, i)) - 1);
    return;
  }
  DrawNormal(key, stddev, values);
  if (tensor.initial_spread == Spread::kNormal) return;
  for (size_t i = 0; i < values.size(); ++i) {
    for (uint64_t tries = 0; std::abs(values[i]) > 2 * stddev; ++tries)
      DrawNormal(RandomBits(RandomBits(~key, i), tries), stddev, values.subspan(i, 1));
  }
}

}  // namespace

void DrawRandomWeights(std::span<const TensorSpec> tensors, uint64_t seed,
                       std::span<float> weights) {
  const uint64_t key = RandomKey(seed, RandomUse::kInitialWeights);
  for (size_t index = 0; index < tensors.size(); ++index) {
    const TensorSpec& tensor = tensors[index];
    const std::span<float> values = weights.first(tensor.size());
    weights = weights.subspan(values.size());
    Draw(tensor, RandomBits(key, index), values);
    if (tensor.initial_mean == 0) continue;
    for (float& value : values) value += tensor.initial_mean;
  }
}

}  // namespace gradwire
