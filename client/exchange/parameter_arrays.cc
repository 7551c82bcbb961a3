#include "client/exchange/parameter_arrays.h"

#include <algorithm>
#include <utility>

#include "common/wire/compression.h"
#include "common/wire/conversions.h"
#include "optim/optimizer.h"

namespace gradwire {

ParameterArrays::ParameterArrays(const wire::JobSpec& job, ShardMap shard_map,
                                 std::span<const Address> shards)
    : shard_map_(std::move(shard_map)),
      gradient_(TotalSize(TensorsOf(job))),
      values_(gradient_.size() * (1 + MakeOptimizer(job.config())->state_arrays())),
      is_shared_(chunks().size()) {
  // A lossy job stays lossy on one host, so that its result does not depend on where it runs.
  if (job.config().transport() == "tcp" || CompressionOf(job.config()) != Compression::kNone)
    return;
  std::vector<bool> beside(shards.size());
  std::transform(shards.begin(), shards.end(), beside.begin(), IsOfThisHost);
  if (std::count(beside.begin(), beside.end(), true) > 0)
    shared_ = SharedArrays::Create(gradient_.size());

  // Replicated chunks stay in private memory, which has huge pages.
  const bool replicates = !PlanOf(job).AppliesOnArrival();
  for (int i = 0; i < std::ssize(chunks()) && shared_; ++i) {
    const Chunk& chunk = chunks()[i];
    is_shared_[i] = beside[shard_map_.OwnerOf(i)] && !(chunk.factored() && replicates);
    if (is_shared_[i]) shared_->Share(gradient_.data(), values_.data(), chunk.offset, chunk.size);
  }
}

}  // namespace gradwire
