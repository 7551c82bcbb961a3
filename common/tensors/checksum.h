#pragma once

#include <cstdint>
#include <span>

namespace gradwire {

// For telling whether two copies of some floats have the same bits.
uint64_t ChecksumOf(std::span<const float> values);

}  // namespace gradwire
