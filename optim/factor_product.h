// Computes the gradient of a chunk (some rows of a dense layer's weights) from its factors, which
// are the layer's input and output gradient. Shards, workers and single mode all run this code. No
// element's sum depends on how the rows are cut, so they all get the same bits.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "common/job/chunks.h"
#include "common/tensors/factors.h"

namespace gradwire {

using SharedFloats = std::shared_ptr<const float>;

// A slot's input matrix is cut into strips of columns. Each strip travels as one message, already
// in the layout that the product reads.
using Strips = std::vector<SharedFloats>;
int StripCount(int inputs);
size_t StripSize(int inputs, int strip, int examples);
Strips PackStrips(const Factors& factors);

// One slot's factors for one chunk.
struct ChunkFactors {
  int examples = 0;
  SharedFloats output_gradient;  // (examples, the chunk's rows)
  int row_step = 0;              // floats between two examples in output_gradient
  Strips strips;
};

// Copies all of a slot's factors, as if the whole layer were one chunk.
ChunkFactors CopyOf(const Factors& factors);
// Returns a view of the factors for the rows from `first_row` on.
ChunkFactors FromRow(ChunkFactors factors, int first_row);

// Returns the sum of the slots' gradients for `rows` rows, added in the order given. The result
// belongs to the calling thread, and is valid until that thread's next call.
std::span<float> SumOfProducts(std::span<const ChunkFactors> slots, int rows, int inputs);

}  // namespace gradwire
