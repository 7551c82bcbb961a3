#pragma once

#include <span>

#include "common/wire/wire.pb.h"

namespace gradwire {

// Describes `scale` times the values, in one pass over them on `threads` threads.
wire::Distribution DistributionOf(std::span<const float> values, double scale, int threads);

}  // namespace gradwire
