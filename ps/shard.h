#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "common/job/chunks.h"
#include "common/job/learning_rate.h"
#include "common/telemetry/trace.h"
#include "common/transport/payload.h"
#include "common/wire/wire.pb.h"
#include "ps/optimizers/optimizer.h"
#include "ps/parameter_store.h"
#include "ps/shard_rules.h"
#include "ps/task_pool.h"

namespace gradwire {

// One shard's parameters at work: it carries out ShardRules' actions on a ParameterStore. It knows
// no sockets and no layers. One thread calls it, and it must outlive every payload that it hands
// out.
class Shard {
 public:
  struct Snapshot {
    Payload weights;
    int64_t version = 0;
  };

  struct Reply {
    int worker = 0;
    wire::Answer answer;
    Payload weights;
  };

  // What has happened since the caller last cleared it.
  struct Output {
    std::vector<Reply> replies;
    std::vector<int64_t> applied_slots;
    // Of each gradient applied to chunk 0. A worker reads that chunk first and pushes it last, so
    // none of a slot's gradients is staler.
    std::vector<int64_t> staleness;

    void Clear() {
      replies.clear();
      applied_slots.clear();
      staleness.clear();
    }
  };

  // Each update is added to `trace`.
  Shard(const wire::JobSpec& job, int rank, int update_threads, Trace& trace);

  // The whole model's, and the numbers of those that this shard owns.
  const std::vector<Chunk>& chunks() const { return chunks_; }
  const std::vector<int>& owned() const { return owned_; }

  // Before the first request.
  void SetInitialWeights(int chunk, std::span<const float> weights);
  Snapshot Weights(int chunk, int64_t version = kLatestVersion);

  // Returns false, and does nothing, for a request that no worker of this job would send.
  bool OnRequest(int worker, const wire::Request& request, Payload gradient);

  // Large updates run on other threads. When the descriptor is readable, some have ended.
  int descriptor() const { return pool_.descriptor(); }
  void FinishUpdates() { pool_.FinishTasks(); }

  Output& output() { return output_; }
  bool finished() const { return rules_.finished(); }

 private:
  class UpdateTask;

  struct Gradient {
    Payload values;
    int64_t slots = 1;  // how many, from its own on, are summed in it
    int64_t base_version = 0;
  };

  struct Holding {
    int index = 0;                          // in the store
    std::map<int64_t, Gradient> gradients;  // by slot; accepted, and not yet in an update
    // Whoever redoes a slot of the last step needs the weights from before it.
    ParameterStore::Pin previous;
    std::vector<double> asked_at;  // by worker
    double update_started_at = 0;
  };

  void SumEarlyGradients(Holding& holding) const;
  void Act();
  void StartUpdate(const ShardRules::Update& update);
  void Answer(const ShardRules::Answer& answer);

  const JobPlan plan_;
  const LearningRate learning_rate_;
  const std::unique_ptr<const Optimizer> optimizer_;
  const std::vector<Chunk> chunks_;
  const std::vector<int> owned_;
  const int workers_;
  Trace& trace_;

  ShardRules rules_;
  ShardRules::Actions actions_;
  ParameterStore store_;
  std::map<int, Holding> holdings_;  // by chunk
  Output output_;
  TaskPool pool_;
};

}  // namespace gradwire
