#pragma once

#include <span>
#include <vector>

#include "client/exchange/factor_replica.h"
#include "client/exchange/parameter_arrays.h"
#include "common/tensors/factors.h"
#include "common/wire/compression.h"

namespace gradwire {

// Converts between a worker's arrays and the payloads of its messages, in whichever form each chunk
// takes: plain, compressed, as factors, or in shared memory. It knows no sockets.
class ChunkCodec {
 public:
  // `arrays` must outlive it and every payload.
  ChunkCodec(const wire::JobSpec& job, ParameterArrays& arrays);

  // Completes a request and returns its payload. For a factored chunk, pass its tensor's `factors`.
  Payload Encode(wire::Request& request, const Factors& factors);
  // Returns false if the answer does not fit the job.
  bool Decode(const wire::Answer& answer, Payload payload);

  FactorReplica& replica() { return replica_; }
  // Whether the chunk's next weights come with the optimizer's state.
  bool NeedsState(int chunk) const {
    return replicates_ && chunks_[chunk].factored() && !replica_.Holds(chunk);
  }

 private:
  ParameterArrays& arrays_;
  const std::span<const Chunk> chunks_;
  const bool replicates_;
  const Compression compression_;
  const double top_share_;
  FactorReplica replica_;
  FloatBuffer residual_;
  // By chunk: the positions that top-k always sends. A statistic would overshoot if they piled up.
  const std::vector<std::vector<uint32_t>> statistics_;
  std::vector<bool> attached_;  // by shard: it has answered through shared memory
};

}  // namespace gradwire
