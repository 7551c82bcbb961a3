#include "ps/lead/gathering.h"

namespace gradwire {

Gathering::Gathering(Save save, std::span<const Chunk> chunks)
    : save_(std::move(save)), chunks_(chunks) {
  for (const Chunk& chunk : chunks) unheard_.insert(chunk.shard);
}

void Gathering::Add(int shard, Piece piece) {
  const int chunk = piece.about.chunk();
  const int array = piece.about.array();
  if (chunk < 0 || chunk >= std::ssize(chunks_) || array < 0 || array >= save_.manifest.arrays() ||
      chunks_[chunk].shard != shard || chunks_[chunk].size != piece.values.size() ||
      !pieces_->try_emplace({array, chunk}, std::move(piece.values)).second) {
    return;
  }
  unheard_.erase(shard);
  save_.manifest.mutable_applied()->MergeFrom(piece.about.applied());
}

Save Gathering::TakeSave() {
  for (auto& [place, values] : *pieces_) save_.values.emplace_back(values.floats());
  save_.owner = std::move(pieces_);
  return std::move(save_);
}

}  // namespace gradwire
