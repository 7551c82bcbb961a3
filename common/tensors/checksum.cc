#include "common/tensors/checksum.h"

#include <xxhash.h>

namespace gradwire {

uint64_t ChecksumOf(std::span<const float> values) {
  return XXH3_64bits(values.data(), values.size_bytes());
}

}  // namespace gradwire
