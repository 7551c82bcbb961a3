// A job's state on its way between a checkpoint and the shards.
#pragma once

#include <cstdint>
#include <span>

#include "common/checkpoint/checkpoint_file.h"
#include "common/job/chunks.h"
#include "common/wire/payload.h"
#include "common/wire/wire.pb.h"

namespace gradwire {

struct Piece {
  wire::Piece about;
  Payload values;
};

// Zeros for an array that the checkpoint lacks.
Piece PieceOf(const Checkpoint& checkpoint, std::span<const Chunk> chunks, int chunk, int array);

// Zeroes the parts of a slot's gradient for `chunk` that the weights hold already. They need not be
// whole chunks, as those change with the shard count. Returns whether any part is left.
bool ZeroWhatIsApplied(std::span<const wire::Applied> applied, int64_t slot, const Chunk& chunk,
                       std::span<float> gradient);

}  // namespace gradwire
