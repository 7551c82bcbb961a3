#include "common/tensors/checksum.h"

#include <cmath>
#include <utility>

#include "common/base/random.h"
#include "gradwire/client.h"

namespace gradwire {

Checksum Checksum::OfWeights(std::string name, std::span<const float> weights, double tolerance) {
  // Weights that pass through zero keep the rounding errors of when they were about this large.
  constexpr double kLeastMagnitude = 0.01;
  Checksum checksum{std::move(name), ChecksumOf(weights)};
  if (tolerance == 0) return checksum;
  // With random signs, two projections differ by about the norm of the weights' difference.
  double squares = 0;
  uint64_t signs = 0;
  for (size_t i = 0; i < weights.size(); ++i, signs >>= 1) {
    if (i % 64 == 0) signs = RandomBits(1, i);
    const double weight = weights[i];
    checksum.projection += weight * (static_cast<double>(signs & 1) * 2 - 1);
    squares += weight * weight + kLeastMagnitude * kLeastMagnitude;
  }
  checksum.tolerance = tolerance * std::sqrt(squares);
  return checksum;
}

Checksum Checksum::OfSettings(std::string lines) { return {.settings = std::move(lines)}; }

}  // namespace gradwire
