// Shards own chunks, not tensors: a single AlexNet tensor is most of the model.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "common/tensors/tensor_spec.h"

namespace gradwire {

inline constexpr size_t kMaxChunkFloats = (1 << 20) / sizeof(float);

// A range of the flat parameter array: rows of one tensor, then perhaps some whole small tensors.
struct Chunk {
  size_t offset = 0;
  size_t size = 0;
  int first_tensor = 0;
  int last_tensor = 0;
  int shard = 0;

  template <typename T>
  std::span<T> Of(std::span<T> flat) const {
    return flat.subspan(offset, size);
  }
};

// Covers the tensors in order. Shards get near-equal shares, interleaved so that all are busy
// throughout a backward pass; shard 0 gets chunk 0. A small model is one chunk for each shard.
std::vector<Chunk> SplitIntoChunks(std::span<const TensorSpec> tensors, int shards);

}  // namespace gradwire
