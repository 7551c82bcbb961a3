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

// For an array that the checkpoint lacks, the piece has no values, which stands for zeros.
Piece PieceOf(const Checkpoint& checkpoint, std::span<const Chunk> chunks, int chunk, int array);

// Zeroes the parts of a slot's gradient for `chunk` that the weights hold already. A part need not
// be a whole chunk, since chunks change with the shard count. Returns whether anything is left.
bool ZeroWhatIsApplied(std::span<const wire::Applied> applied, int64_t slot, const Chunk& chunk,
                       std::span<float> gradient);

}  // namespace gradwire
