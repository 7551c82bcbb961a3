#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "common/base/random.h"

namespace gradwire {

// Uniform in [-1, 1).
inline std::vector<float> RandomArray(size_t size, uint64_t seed) {
  std::vector<float> values(size);
  for (size_t i = 0; i < size; ++i) values[i] = 2 * UnitFloat(RandomBits(Scramble(seed), i)) - 1;
  return values;
}

// |actual - expected| / |expected| in the L2 norm; zero if they are equal, NaN if either has one.
inline double RelativeError(std::span<const float> actual, std::span<const float> expected) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(double{actual[i]} - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

}  // namespace gradwire
