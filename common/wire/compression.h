// The lossy forms of a payload, for --compress. Each still travels as an array of floats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "common/config/job.pb.h"
#include "common/wire/payload.h"

namespace gradwire {

// The upper halves of the floats, rounded to the nearest. NaN stays NaN.
Payload PackBf16(std::span<const float> values);
// Returns false if the sizes do not agree.
bool UnpackBf16(std::span<const float> packed, std::span<float> values);

// Adds `gradient` to `residual`, and takes about the largest `share` of the sum out of it: their
// positions, then their values. What is left behind is sent when it has grown. The positions in
// `always` are sent at once, on top of that share.
Payload PackTopK(std::span<const float> gradient, std::span<float> residual, double share,
                 std::span<const uint32_t> always = {});
// Returns false for a position outside `values`.
bool UnpackTopK(std::span<const float> packed, std::span<float> values);

enum class Compression { kNone, kBf16, kTopK };
Compression CompressionOf(const JobConfig& job);

// A pushed gradient of `size` floats, or an empty payload if it is malformed.
Payload Decompressed(Compression compression, Payload packed, size_t size);

}  // namespace gradwire
