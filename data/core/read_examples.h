// Reading a dataset from start to end, in batches.
#pragma once

#include <cstdint>
#include <functional>

#include "common/tensors/batch.h"
#include "data/core/dataset.h"

namespace gradwire {

// Calls `take` with each batch of the first `count` examples, and the index at which it starts. Up
// to `threads` threads fill a batch. Throws what the dataset throws, and if the user stops the job.
void ForEachBatch(const Dataset& data, int64_t count, int batch_size, int threads,
                  const std::function<void(int64_t, const Batch&)>& take);

// Returns a batch size that keeps threads busy in little memory, for use where there is no model.
int ScanningBatchSize(ImageShape shape);

}  // namespace gradwire
