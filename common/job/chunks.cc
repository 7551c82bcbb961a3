#include "common/job/chunks.h"

#include <algorithm>

#include "common/base/arithmetic.h"

namespace gradwire {
namespace {

// Appends near-equal pieces of about `target` floats, in whole rows unless a row exceeds a chunk.
void AppendPieces(const TensorSpec& tensor, int index, size_t offset, size_t target,
                  std::vector<Chunk>& chunks) {
  size_t row = tensor.shape.empty() ? 1 : tensor.size() / static_cast<size_t>(tensor.shape[0]);
  if (row > kMaxChunkFloats) row = 1;
  const size_t rows = tensor.size() / row;
  const size_t pieces = std::clamp(DivideRoundingUp(tensor.size(), target),
                                   DivideRoundingUp(rows, kMaxChunkFloats / row), rows);
  for (size_t piece = 0; piece < pieces; ++piece) {
    const size_t first = piece * rows / pieces;
    const size_t end = (piece + 1) * rows / pieces;
    chunks.push_back({offset + first * row, (end - first) * row, index, index});
    if (!tensor.factored) continue;
    chunks.back().inputs = static_cast<int>(row);
    chunks.back().first_row = static_cast<int>(first);
  }
}

}  // namespace

std::vector<Chunk> SplitIntoChunks(std::span<const TensorSpec> tensors, int shards) {
  const size_t target =
      std::min(kMaxChunkFloats, DivideRoundingUp(TotalSize(tensors), static_cast<size_t>(shards)));
  std::vector<Chunk> chunks;
  size_t offset = 0;
  for (int index = 0; index < std::ssize(tensors); ++index) {
    const size_t size = tensors[index].size();
    if (!chunks.empty() && size <= target && chunks.back().size + size <= kMaxChunkFloats &&
        !chunks.back().factored() && !tensors[index].factored) {
      chunks.back().size += size;
      chunks.back().last_tensor = index;
    } else {
      AppendPieces(tensors[index], index, offset, target, chunks);
    }
    offset += size;
  }

  // The front lane takes the tensors in the model's first eighth, or all of a small model.
  int back_from = 1;
  for (size_t front = 0; const TensorSpec& tensor : tensors.subspan(1)) {
    front += tensor.size();
    if (tensors[0].size() + front > std::max(offset / 8, 2 * kMaxChunkFloats)) break;
    ++back_from;
  }
  for (Chunk& chunk : chunks) chunk.lane = chunk.first_tensor < back_from ? kFrontLane : kBackLane;
  return chunks;
}

}  // namespace gradwire
