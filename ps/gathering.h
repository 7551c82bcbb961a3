#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "common/checkpoint/checkpoint_writer.h"
#include "common/job/chunks.h"
#include "ps/piece.h"

namespace gradwire {

// Every shard's pieces of the state after one step, as they reach shard 0.
class Gathering {
 public:
  // `state` has all but the values. `chunks` must outlive it.
  Gathering(CheckpointWriter::State state, std::span<const Chunk> chunks);

  // Ignores a piece that is not awaited from that shard.
  void Add(int shard, Piece piece);

  // A shard pins all its pieces before it sends the first, so training may go on from then.
  bool pinned() const { return unheard_.empty(); }
  bool complete() const { return pieces_->size() == state_.arrays * chunks_.size(); }

  // Once complete(). The pieces go with it.
  CheckpointWriter::State TakeState();

 private:
  using Pieces = std::map<std::pair<int, int>, Payload>;  // by array and chunk

  CheckpointWriter::State state_;
  const std::span<const Chunk> chunks_;
  std::set<int> unheard_;
  std::shared_ptr<Pieces> pieces_ = std::make_shared<Pieces>();
};

}  // namespace gradwire
