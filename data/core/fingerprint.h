#pragma once

#include <cstdint>
#include <initializer_list>

#include "common/base/random.h"
#include "common/tensors/batch.h"

namespace gradwire {

// A dataset's fingerprint, from its shape and the other `facts` that determine its examples.
inline uint64_t Fingerprint(ImageShape shape, std::initializer_list<uint64_t> facts) {
  uint64_t result = RandomBits(RandomBits(Scramble(shape.height), shape.width), shape.channels);
  for (const uint64_t fact : facts) result = RandomBits(result, fact);
  return result;
}

}  // namespace gradwire
