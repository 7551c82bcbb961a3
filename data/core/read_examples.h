// Going through a dataset in order.
#pragma once

#include <cstdint>
#include <functional>

#include "common/tensors/batch.h"
#include "data/core/dataset.h"

namespace gradwire {

// Calls take(index of its first example, batch) for one batch after another of the first `count`
// examples. Up to `threads` threads fill each. Throws what the dataset throws, or a request to
// stop.
void ForEachBatch(const Dataset& data, int64_t count, int batch_size, int threads,
                  const std::function<void(int64_t, const Batch&)>& take);

// A batch size that keeps threads busy in little memory, where no model decides it.
int ScanningBatchSize(ImageShape shape);

}  // namespace gradwire
