#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "common/job/learning_rate.h"
#include "common/job/shard_map.h"
#include "optim/model_optimizer.h"
#include "optim/strip_store.h"

namespace gradwire {

// A sync worker's own copy of the factored chunks, optimizer state and all. It repeats each of the
// shard's updates from that step's factors, which are far smaller than the weights.
class FactorReplica {
 public:
  // `values` is the flat weights and then each of the optimizer's arrays. It and `shard_map` must
  // outlive the replica.
  FactorReplica(const wire::JobSpec& job, const ShardMap& shard_map, std::span<float> values);

  // Whether the chunk can be updated from factors. If not, its shard must send the whole state.
  bool Holds(int chunk) const { return held_[chunk]; }

  // These return false for a message that does not fit the job.
  bool OnStrip(int shard, const wire::Strip& strip, Payload values);
  bool OnState(int chunk, std::span<const float> state);
  // Queues the update until CatchUp().
  bool OnFactors(const wire::Answer& answer, Payload output_gradients);

  // Applies the queued updates of the chunks before `end`.
  void CatchUp(int end);
  // Applies a few queued updates, to make use of a wait. Returns false if there were none.
  bool CatchUpALittle();

 private:
  struct Update {
    int64_t step = 0;
    uint64_t checksum = 0;  // of the shard's weights afterwards, if it sent one
    std::vector<ChunkFactors> slots;
  };

  // Returns whether the checksums agree.
  bool Apply(const Chunk& chunk, const Update& update);

  const JobPlan plan_;
  const LearningRate learning_rate_;
  const ModelOptimizer optimizer_;
  const int threads_;
  const ShardMap& shard_map_;
  const std::span<const Chunk> chunks_;
  const std::span<float> values_;
  const size_t stride_;
  std::vector<StripStore> strips_;  // by shard
  std::vector<bool> held_;
  std::map<int, Update> waiting_;  // by chunk
  bool drift_said_ = false;
};

}  // namespace gradwire
