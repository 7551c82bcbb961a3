#pragma once

#include <cstdint>

#include "data/core/data_source.h"

namespace gradwire {

// Makes a learnable task whose examples are computed as they are read: each is its class's own
// coarse mosaic plus fine noise, in [0, 1]. Throws an InputError for sizes beyond the limits.
DataSplits MakeSyntheticData(ImageShape shape, int classes, uint64_t seed);

// Makes splits that repeat one random image and its label.
DataSplits MakeRepeatedExample(ImageShape shape, int classes, uint64_t seed);

}  // namespace gradwire
