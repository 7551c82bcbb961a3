#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/job/chunks.h"

namespace gradwire {

// Says which shard owns each chunk of a table. Shard 0 makes a map whenever a job starts or goes
// back to a checkpoint, and hands it to every process that joins. Each map has an epoch of its own,
// which every message carries, so a message that was sent under an earlier map is dropped.
class ShardMap {
 public:
  // Gives the shards near-equal shares. They are interleaved, so that every shard is busy
  // throughout a backward pass. Shard 0 gets chunk 0.
  static ShardMap Balanced(std::span<const TensorSpec> tensors, int shards, uint64_t epoch = 0);

  // Throws an Error unless `owners` names a shard for each chunk, and shard 0 for the first.
  ShardMap(std::vector<Chunk> chunks, std::vector<int> owners, int shards, uint64_t epoch);

  uint64_t epoch() const { return epoch_; }
  int shards() const { return shards_; }
  const std::vector<Chunk>& chunks() const { return chunks_; }
  const std::vector<int>& owners() const { return owners_; }

  int OwnerOf(int chunk) const { return owners_[chunk]; }
  std::vector<int> ChunksOf(int shard) const;
  size_t ParametersOf(int shard) const;

 private:
  std::vector<Chunk> chunks_;
  std::vector<int> owners_;
  int shards_;
  uint64_t epoch_;
};

}  // namespace gradwire
