#include "ps/gathering.h"

namespace gradwire {

Gathering::Gathering(CheckpointWriter::State state, std::span<const Chunk> chunks)
    : state_(std::move(state)), chunks_(chunks) {
  for (const Chunk& chunk : chunks) unheard_.insert(chunk.shard);
}

void Gathering::Add(int shard, Piece piece) {
  const int chunk = piece.about.chunk();
  const int array = piece.about.array();
  if (chunk < 0 || chunk >= std::ssize(chunks_) || array < 0 || array >= state_.arrays ||
      chunks_[chunk].shard != shard || chunks_[chunk].size != piece.values.size() ||
      !pieces_->try_emplace({array, chunk}, std::move(piece.values)).second) {
    return;
  }
  unheard_.erase(shard);
  const auto& applied = piece.about.applied();
  state_.applied.insert(state_.applied.end(), applied.begin(), applied.end());
}

CheckpointWriter::State Gathering::TakeState() {
  for (auto& [place, values] : *pieces_) state_.values.emplace_back(values.floats());
  state_.owner = std::move(pieces_);
  return std::move(state_);
}

}  // namespace gradwire
