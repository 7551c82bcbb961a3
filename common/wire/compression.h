// The lossy forms of a payload, for --compress. Each still travels as an array of floats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "common/config/job.pb.h"
#include "common/wire/payload.h"

namespace gradwire {

// Rounds the values to the nearest bfloat16, two to a float. NaN stays NaN.
Payload PackBf16(std::span<const float> values);
// Returns false if the sizes do not agree.
bool UnpackBf16(std::span<const float> packed, std::span<float> values);

// Adds `gradient` to `residual`, and moves the values of largest magnitude, about `share` of them,
// into the payload: first their positions, then the values. The rest stays in `residual` for later
// calls. The gradient at the positions in `always` is sent as well, without delay.
Payload PackTopK(std::span<const float> gradient, std::span<float> residual, double share,
                 std::span<const uint32_t> always = {});
// Returns false for a position outside `values`.
bool UnpackTopK(std::span<const float> packed, std::span<float> values);

enum class Compression { kNone, kBf16, kTopK };
Compression CompressionOf(const JobConfig& job);

// Returns the `size` floats of a pushed gradient, or an empty payload if it is malformed.
Payload Decompressed(Compression compression, Payload packed, size_t size);

}  // namespace gradwire
