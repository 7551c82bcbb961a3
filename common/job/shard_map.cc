#include "common/job/shard_map.h"

#include <algorithm>
#include <utility>

#include "common/base/error.h"

namespace gradwire {

ShardMap ShardMap::Balanced(std::span<const TensorSpec> tensors, int shards, uint64_t epoch) {
  std::vector<Chunk> chunks = SplitIntoChunks(tensors, shards);
  std::vector<int> owners;
  std::vector<size_t> held(shards);
  for (const Chunk& chunk : chunks) {
    owners.push_back(static_cast<int>(std::ranges::min_element(held) - held.begin()));
    held[owners.back()] += chunk.size;
  }
  return {std::move(chunks), std::move(owners), shards, epoch};
}

ShardMap::ShardMap(std::vector<Chunk> chunks, std::vector<int> owners, int shards, uint64_t epoch)
    : chunks_(std::move(chunks)), owners_(std::move(owners)), shards_(shards), epoch_(epoch) {
  const auto is_shard = [&](int owner) { return owner >= 0 && owner < shards_; };
  if (owners_.size() != chunks_.size() || !std::ranges::all_of(owners_, is_shard) ||
      owners_[0] != 0) {
    throw JobError("ps 0's map of the shards does not fit the model; run one version everywhere");
  }
}

std::vector<int> ShardMap::ChunksOf(int shard) const {
  std::vector<int> owned;
  for (int chunk = 0; chunk < std::ssize(owners_); ++chunk) {
    if (owners_[chunk] == shard) owned.push_back(chunk);
  }
  return owned;
}

size_t ShardMap::ParametersOf(int shard) const {
  size_t parameters = 0;
  for (const int chunk : ChunksOf(shard)) parameters += chunks_[chunk].size;
  return parameters;
}

}  // namespace gradwire
