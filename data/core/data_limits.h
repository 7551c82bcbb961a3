// The largest data that the readers accept. docs/reference/data.md states these too.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/base/error.h"
#include "common/tensors/batch.h"

namespace gradwire {

inline constexpr int kMaxSplitGibibytes = 4;  // both after decompression and in memory
inline constexpr uint64_t kMaxExamples = 100'000'000;
inline constexpr uint64_t kMaxExampleValues = 1 << 24;
inline constexpr int kMaxClasses = 100'000;
inline constexpr uint64_t kMaxImagePixels = 1 << 26;  // of a JPEG or PNG, before it is resized
inline constexpr uint64_t kMaxRecordBytes = 1 << 28;  // also of an image file
inline constexpr uint64_t kMaxUnpackedBytes = 256'000'000'000;  // of an archive or a database

// Throws an InputError unless examples can be made in the `shape` that the user asked for.
inline void CheckExampleSize(ImageShape shape) {
  if (std::min({shape.height, shape.width, shape.channels}) < 1 ||
      static_cast<double>(shape.height) * shape.width * shape.channels > kMaxExampleValues) {
    throw InputError(
        "an example of {}x{}x{} is outside the limit of 1 to {} values; change --image_size",
        shape.height, shape.width, shape.channels, kMaxExampleValues);
  }
}

}  // namespace gradwire
