#pragma once

#include <cstdint>
#include <span>

namespace gradwire {

// Returns a checksum for telling whether two arrays of floats have the same bits.
uint64_t ChecksumOf(std::span<const float> values);

}  // namespace gradwire
