#pragma once

#include <map>
#include <memory>
#include <set>
#include <utility>

#include "common/job/shard_map.h"
#include "common/saving/save_files.h"
#include "ps/shard/piece.h"

namespace gradwire {

// Collects every shard's pieces of the state after one step, as they reach the lead.
class PieceCollector {
 public:
  // `save` lacks only its values. `shard_map` must outlive the collector.
  PieceCollector(Save save, const ShardMap& shard_map);

  // Ignores a piece that is not awaited from that shard.
  void Add(int shard, Piece piece);

  // Whether training may go on. A shard pins all its pieces before it sends the first, so one piece
  // from each is enough. But a store has room for only one pinned state, which is kept for saves
  // to files; a mere copy of the weights must be complete first.
  bool pinned() const { return awaited_shards_.empty() && (save_.as_checkpoint || save_.as_model); }
  bool complete() const {
    return pieces_->size() == save_.manifest.arrays() * shard_map_.chunks().size();
  }

  // Call it once complete(). The Save takes the pieces over.
  Save TakeSave();

 private:
  using Pieces = std::map<std::pair<int, int>, Payload>;  // by array and chunk

  Save save_;
  const ShardMap& shard_map_;
  std::set<int> awaited_shards_;
  std::shared_ptr<Pieces> pieces_ = std::make_shared<Pieces>();
};

}  // namespace gradwire
