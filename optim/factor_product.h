// From factors to the gradient of a chunk, which is some rows of a dense layer's weights. Shards,
// workers and single mode all run this code. No element's sum depends on how the rows are cut, so
// they reach the same bits whatever their chunks and threads.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "common/job/chunks.h"
#include "common/tensors/factors.h"

namespace gradwire {

using SharedFloats = std::shared_ptr<const float>;

// A slot's input matrix is cut into strips of columns. Each is one message, laid out for the
// product.
using Strips = std::vector<SharedFloats>;
int StripCount(int inputs);
size_t StripSize(int inputs, int strip, int examples);
Strips PackStrips(const Factors& factors);

// One slot's factors for one chunk.
struct ChunkFactors {
  int examples = 0;
  SharedFloats output_gradient;  // (examples, the chunk's rows)
  int row_step = 0;              // from one example to the next in that
  Strips strips;
};

// A copy of all of a slot's factors, as for a chunk of all rows.
ChunkFactors CopyOf(const Factors& factors);
// The same factors, for the rows from `first_row` on.
ChunkFactors FromRow(ChunkFactors factors, int first_row);

// The slots' gradients for `rows` rows, added from left to right. The result lies in memory of the
// calling thread, until its next call.
std::span<float> SumOfProducts(std::span<const ChunkFactors> slots, int rows, int inputs);

}  // namespace gradwire
