#pragma once

#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "common/base/clock.h"
#include "common/job/chunks.h"
#include "common/job/learning_rate.h"
#include "common/telemetry/gradient_fate.h"
#include "common/telemetry/trace.h"
#include "common/tensors/batch.h"
#include "common/wire/payload.h"
#include "common/wire/wire.pb.h"
#include "optim/model_optimizer.h"
#include "optim/strip_store.h"
#include "ps/rules/shard_rules.h"
#include "ps/shard/parameter_store.h"
#include "ps/shard/piece.h"
#include "ps/shard/reply_writer.h"
#include "ps/shard/task_pool.h"

namespace gradwire {

// One shard's parameters at work: it carries out ShardRules' actions on a ParameterStore. It knows
// no sockets and no layers. One thread calls it, and it must outlive every payload that it hands
// out.
class Shard {
 public:
  // What has happened since the caller last cleared it.
  struct Output {
    std::vector<Reply> replies;
    std::vector<int64_t> applied_slots;
    // These two are of chunk 0. A worker reads that chunk first and pushes it last, so its
    // gradient is as a rule the slot's stalest.
    std::vector<std::pair<int64_t, Score>> accepted_slots;
    std::vector<GradientFate> gradients;

    void Clear() {
      replies.clear();
      applied_slots.clear();
      accepted_slots.clear();
      gradients.clear();
    }
  };

  // The job goes on from `first_step`. Each update is added to `trace`.
  Shard(const wire::JobSpec& job, int rank, int update_threads, Trace& trace,
        int64_t first_step = 0);

  // The whole model's, and the numbers of those that this shard owns.
  const std::vector<Chunk>& chunks() const { return chunks_; }
  const std::vector<int>& owned() const { return owned_; }
  // In a chunk's state: the weights, and the optimizer's.
  int arrays() const { return 1 + optimizer_.state_arrays(); }

  // Before the first request. What is not loaded is zero. Returns false if it is not this shard's.
  bool Load(Piece piece);

  // Returns false, and does nothing, for a request that no worker of this job would send.
  bool OnRequest(int worker, const wire::Request& request, Payload payload);
  bool OnStrip(int worker, const wire::Strip& strip, Payload values);
  // Frees the shared memory of workers that have ended. Call it now and then.
  void ForgetEndedWorkers() { replies_.ForgetEndedWorkers(); }

  // The caller has waited for messages. What comes after this has at most waited for the caller.
  void OnWoken() { busy_since_ = Now(); }

  // Large updates run on other threads. When the descriptor is readable, some have ended.
  int descriptor() const { return pool_.descriptor(); }
  void FinishUpdates() { pool_.FinishTasks(); }

  Output& output() { return output_; }

  // From now on it takes no gradients, so that it comes to rest.
  void Halt() { halted_ = true; }
  bool at_rest() const { return rules_.at_rest(); }
  int64_t StepsDone() const { return rules_.StepsDone(); }
  // Whether a reply that it has handed out still borrows from it.
  bool lends() const { return store_.AnyLoanIsOut(); }

  // Of a program's async or ssp table, at any time: copies of the optimizer's arrays, after a piece
  // with no weights but the counts of updates.
  std::vector<Piece> CopyOptimizerState();

  // The first `arrays` of its state after `step`, without a copy. Only at rest, with that step
  // done and, in sync mode, at most one more. One set may be out at a time. None for a step that
  // the job lacks.
  std::vector<Piece> Pin(int64_t step, int arrays);

 private:
  class UpdateTask;

  struct Gradient {
    Payload values;
    ChunkFactors factors;  // in their place, for a factored chunk
    int64_t slots = 1;     // how many, from its own on, are summed in it
    int64_t base_version = 0;
    std::optional<double> learning_rate;  // in place of the job's
    std::vector<int> skipped;             // tensors that it leaves alone
    int lender = -1;                      // the worker in whose shared memory the values lie

    void CopyIfLent();
  };

  // A worker's last request about a chunk.
  struct Asking {
    double at = 0;
    double unread_seconds = 0;  // before that, while this shard was busy; known only on one host
    ReplyWriter::Asker asker;
    // An answer frees the worker to overwrite its gradient, so it waits while updates read that.
    int readers = 0;
    std::vector<ShardRules::Answer> held_back;
  };

  struct Holding {
    int index = 0;                          // in the store
    std::map<int64_t, Gradient> gradients;  // by slot; accepted, and not yet in an update
    // Whoever redoes a slot of the last step needs the weights from before it.
    ParameterStore::Pin previous;
    std::vector<wire::Applied> applied_before;  // the job was resumed
    std::vector<Asking> askings;                // by worker
    double update_started_at = 0;
    // By tensor of the chunk, where a gradient may skip some: how many updates each has had.
    std::vector<int64_t> updates;
  };

  // Nothing if it is malformed.
  std::optional<Gradient> GradientOf(int worker, const wire::Request& request, Payload payload);
  StripStore& StripsOf(int worker) { return strips_[worker % strips_.size()]; }
  void ListApplied(int chunk, int64_t step, wire::Piece& piece) const;
  void SumEarlyGradients(Holding& holding) const;
  GradientFate FateOf(const Gradient& gradient, int64_t version) const;
  void Act();
  void StartUpdate(const ShardRules::Update& update);
  void Answer(const ShardRules::Answer& answer);

  const JobConfig config_;
  const Compression compression_;
  const JobPlan plan_;
  const LearningRate learning_rate_;
  const ModelOptimizer optimizer_;
  const std::vector<Chunk> chunks_;
  const std::vector<int> owned_;
  Trace& trace_;

  ShardRules rules_;
  ShardRules::Actions actions_;
  ParameterStore store_;
  // Outside sync mode, two workers that do one slot have other weights and so other inputs. Each
  // then has a store of its own.
  std::vector<StripStore> strips_;
  ReplyWriter replies_;
  std::map<int, Holding> holdings_;  // by chunk
  bool halted_ = false;
  double busy_since_ = Now();
  Output output_;
  TaskPool pool_;
};

}  // namespace gradwire
