#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "common/job/chunks.h"
#include "common/saving/save_files.h"
#include "ps/shard/piece.h"

namespace gradwire {

// Every shard's pieces of the state after one step, as they reach shard 0.
class Gathering {
 public:
  // `save` has all but the values. `chunks` must outlive it.
  Gathering(Save save, std::span<const Chunk> chunks);

  // Ignores a piece that is not awaited from that shard.
  void Add(int shard, Piece piece);

  // Whether training may go on. A shard pins all its pieces before it sends the first. But its
  // store has room for only one state that training has left behind, and that is for a save with
  // files.
  bool pinned() const { return unheard_.empty() && (save_.as_checkpoint || save_.as_model); }
  bool complete() const { return pieces_->size() == save_.manifest.arrays() * chunks_.size(); }

  // Once complete(). The pieces go with it.
  Save TakeSave();

 private:
  using Pieces = std::map<std::pair<int, int>, Payload>;  // by array and chunk

  Save save_;
  const std::span<const Chunk> chunks_;
  std::set<int> unheard_;
  std::shared_ptr<Pieces> pieces_ = std::make_shared<Pieces>();
};

}  // namespace gradwire
