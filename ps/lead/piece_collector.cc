#include "ps/lead/piece_collector.h"

namespace gradwire {

PieceCollector::PieceCollector(Save save, const ShardMap& shard_map)
    : save_(std::move(save)),
      shard_map_(shard_map),
      awaited_shards_(shard_map.owners().begin(), shard_map.owners().end()) {}

void PieceCollector::Add(int shard, Piece piece) {
  const std::vector<Chunk>& chunks = shard_map_.chunks();
  const int chunk = piece.about.chunk();
  const int array = piece.about.array();
  if (chunk < 0 || chunk >= std::ssize(chunks) || array < 0 || array >= save_.manifest.arrays() ||
      shard_map_.OwnerOf(chunk) != shard || chunks[chunk].size != piece.values.size() ||
      !pieces_->try_emplace({array, chunk}, std::move(piece.values)).second) {
    return;
  }
  awaited_shards_.erase(shard);
  save_.manifest.mutable_applied()->MergeFrom(piece.about.applied());
}

Save PieceCollector::TakeSave() {
  for (auto& [place, values] : *pieces_) save_.values.emplace_back(values.floats());
  save_.owner = std::move(pieces_);
  return std::move(save_);
}

}  // namespace gradwire
