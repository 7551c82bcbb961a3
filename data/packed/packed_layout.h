// The bytes of a packed data file, which docs/reference/formats.md describes: a header,
// each split's records, and a PackedManifest. A record is a checksum, a label and the values.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "common/tensors/batch.h"

namespace gradwire {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::array<char, 8> kPackedMagic = {'G', 'R', 'A', 'D', 'P', 'A', 'C', 'K'};
// Version 2 adds the validation split. A file without one is written as version 1.
inline constexpr uint32_t kPackedVersion = 2;
inline constexpr uint64_t kMaxPackedManifestBytes = 64 << 20;

struct PackedHeader {
  std::array<char, 8> magic = kPackedMagic;
  uint32_t version = kPackedVersion;
  uint32_t version_complement = ~kPackedVersion;  // tells a later version from damage
  uint64_t manifest_offset = 0;
  uint64_t manifest_bytes = 0;
  uint64_t manifest_checksum = 0;
};
static_assert(sizeof(PackedHeader) == 40);

inline constexpr size_t kPackedLabelOffset = sizeof(uint64_t);
inline constexpr size_t kPackedValuesOffset = kPackedLabelOffset + sizeof(int32_t);

inline size_t PackedRecordBytes(ImageShape shape, bool floats) {
  return kPackedValuesOffset + shape.size() * (floats ? sizeof(float) : 1);
}

// A record's checksum is seeded with its index, so that a misplaced record is detected too.
uint64_t PackedChecksum(std::string_view bytes, uint64_t seed = 0);

}  // namespace gradwire
