#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/job/chunks.h"
#include "common/job/plan.h"
#include "common/transport/shared_arrays.h"
#include "common/wire/compression.h"
#include "optim/factor_product.h"
#include "ps/shard/parameter_store.h"

namespace gradwire {

// A message for a worker: an answer, or a strip that the answers behind it need.
struct Reply {
  int worker = 0;
  Lane lane = kFrontLane;
  wire::Answer answer;
  std::optional<wire::Strip> strip;
  Payload weights;

  void SetBodyOf(wire::Header& header) const;
};

// Gives a worker a version of a chunk in the smallest form that will do for it.
class ReplyWriter {
 public:
  // What the worker's request said of its own copy.
  struct Asker {
    int worker = 0;
    int64_t replicated_version = -1;
    bool shared = false;
  };

  // `store` must outlive it and every reply.
  ReplyWriter(const wire::JobSpec& job, std::span<const Chunk> chunks, ParameterStore& store,
              int arrays);

  // Null if the worker's offer is of no use here.
  PeerArrays* Attach(int worker, const wire::SharedFile& offer);
  void ForgetEndedWorkers();

  // The factors of the sync step that has taken the chunk to `version`.
  void OnStep(int chunk, int64_t version, std::vector<ChunkFactors> slots);

  // Appends the answer, after any strips that it needs, and returns it.
  Reply& Write(const Asker& asker, int chunk, const ParameterStore::Pin& pin,
               std::vector<Reply>& replies);

  // Without a copy, while the store has loans to spare.
  Payload Lend(const ParameterStore::Pin& pin, size_t size);

 private:
  struct Peer {
    uint64_t nonce = 0;  // of its last offer
    std::shared_ptr<PeerArrays> arrays;
    std::map<int, int64_t> strips_of_version;  // by tensor: the last that it was sent
  };

  struct Step {
    int64_t version = -1;
    std::vector<ChunkFactors> slots;
  };

  void WriteStrips(int worker, const Chunk& chunk, const Step& step, std::vector<Reply>& replies);

  const JobPlan plan_;
  const Compression compression_;
  const std::span<const Chunk> chunks_;
  ParameterStore& store_;
  const int arrays_;
  std::vector<Peer> peers_;      // by worker
  std::vector<Step> last_step_;  // by chunk
};

}  // namespace gradwire
