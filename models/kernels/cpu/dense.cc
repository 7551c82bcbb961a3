#include "models/kernels/cpu/dense.h"

#include <algorithm>
#include <cstring>

#include "common/base/vectorized.h"
#include "models/kernels/cpu/matrix_product.h"
#include "models/kernels/cpu/parallel.h"

namespace gradwire {
namespace {

// The backward pass cuts the inputs into strips, and takes a strip's weights in blocks of rows.
constexpr int kWidestStrip = 512;
constexpr int kBlockRows = 64;

int DenseThreads(const DenseShape& shape, int batch, int threads) {
  return ThreadsWorthWaking(threads, static_cast<size_t>(batch) * shape.inputs * shape.outputs);
}

// Cuts `count` into parts of at most `largest`, if possible the same number for each thread.
EvenSplit SplitAmongThreads(int count, int largest, int threads) {
  return {count, std::min(count, CeilDiv(count, largest * threads) * threads)};
}

// The rows of a wide matrix often lie a power of two apart, and then evict each other from the
// cache. Copying the matrix into panels avoids that.
GRADWIRE_VECTORIZED
void CopyMatrix(ConstMatrix from, int rows, int columns, Matrix to) {
  const int whole = columns / kPanel * kPanel;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < whole; column += kPanel) {
      std::memcpy(to.At(row, column), from.At(row, column), kPanel * sizeof(float));
    }
    for (int column = whole; column < columns; ++column)
      *to.At(row, column) = *from.At(row, column);
  }
}

// An odd number of rows keeps the panels of one row in different cache sets.
Matrix PanelsAt(float* data, int rows) { return Matrix::InPanels(data, rows | 1); }
size_t PanelsSize(int rows, int columns) {
  return static_cast<size_t>(rows | 1) * RoundUpToPanel(columns);
}

size_t StripScratch(int batch) {
  return PanelsSize(batch, kWidestStrip) + PanelsSize(kBlockRows, kWidestStrip);
}

// Takes the output gradient back through any ReLU, copies it to `packed`, and sums the bias
// gradient.
void PrepareOutputGradient(const DenseShape& shape, const Operands& io, int threads,
                           Matrix packed) {
  ParallelFor(threads, CeilDiv(shape.outputs, kPanel), [&](int panel, int) {
    const int first = panel * kPanel;
    const int count = std::min(kPanel, shape.outputs - first);
    float sums[kPanel] = {};
    for (int example = 0; example < io.batch; ++example) {
      const size_t offset = static_cast<size_t>(example) * shape.outputs + first;
      float* lanes = packed.At(example, first);
      for (int i = 0; i < count; ++i) {
        const float gradient = io.output_gradient[offset + i];
        lanes[i] = shape.relu ? ReluGradient(io.output[offset + i], gradient) : gradient;
        io.output_gradient[offset + i] = lanes[i];
        sums[i] += lanes[i];
      }
    }
    std::copy_n(sums, count, io.bias_gradient + first);
  });
}

// Computes the weight gradient and the input gradient for the inputs [first, first + width).
void BackwardStrip(const DenseShape& shape, const Operands& io, ConstMatrix output_gradient,
                   int first, int width, float* scratch) {
  const Matrix strip = PanelsAt(scratch, io.batch);  // (N, width)
  if (io.weight_gradient) {
    ConstMatrix input = ConstMatrix::RowMajor(io.input + first, shape.inputs);
    if (shape.outputs > kPanel) {  // with fewer outputs, the copy costs more than it saves
      CopyMatrix(input, io.batch, width, strip);
      input = strip;
    }
    Multiply({shape.outputs, width, io.batch, output_gradient.Transposed(), input,
              Matrix::RowMajor(io.weight_gradient + first, shape.inputs)});
  }
  if (!io.input_gradient) return;

  const ConstMatrix weight = ConstMatrix::RowMajor(io.weight + first, shape.inputs);
  const Matrix block = PanelsAt(scratch + PanelsSize(io.batch, kWidestStrip), kBlockRows);
  for (int row = 0; row < shape.outputs; row += kBlockRows) {
    const int rows = std::min(kBlockRows, shape.outputs - row);
    CopyMatrix(weight.From(row, 0), rows, width, block);
    Product product{io.batch, width, rows, output_gradient.From(0, row), block, strip, row > 0};
    if (row + 2 * rows <= shape.outputs) product.next_b = weight.From(row + rows, 0);
    Multiply(product);
  }
  CopyMatrix(strip, io.batch, width, Matrix::RowMajor(io.input_gradient + first, shape.inputs));
}

}  // namespace

size_t FastDenseScratch(const DenseShape& shape, int batch, int threads) {
  return PanelsSize(batch, shape.outputs) +
         DenseThreads(shape, batch, threads) * StripScratch(batch);
}

void FastDenseForward(const DenseShape& shape, const Operands& io, int threads) {
  constexpr int kMostExamples = 112;
  constexpr int kMostOutputs = 256;
  threads = DenseThreads(shape, io.batch, threads);
  // Threads split the longer side, so that each reads only its part of the larger operand.
  const bool wide = shape.outputs >= io.batch;
  const EvenSplit examples = SplitAmongThreads(io.batch, kMostExamples, wide ? 1 : threads);
  const EvenSplit outputs = SplitAmongThreads(shape.outputs, kMostOutputs, wide ? threads : 1);
  ParallelFor(threads, examples.parts * outputs.parts, [&](int task, int) {
    const int i = task % examples.parts;
    const int j = task / examples.parts;
    const Product product{
        examples.size(i),
        outputs.size(j),
        shape.inputs,
        ConstMatrix::RowMajor(io.input, shape.inputs).From(examples.begin(i), 0),
        ConstMatrix::RowMajor(io.weight, shape.inputs).From(outputs.begin(j), 0).Transposed(),
        Matrix::RowMajor(io.output, shape.outputs).From(examples.begin(i), outputs.begin(j))};
    MultiplyAlongDepth(product);
    const float* bias = io.bias + outputs.begin(j);
    for (int row = 0; row < product.rows; ++row) {
      float* values = product.c.At(row, 0);
      for (int column = 0; column < product.columns; ++column) {
        const float value = values[column] + bias[column];
        values[column] = shape.relu ? Relu(value) : value;
      }
    }
  });
}

void FastDenseBackward(const DenseShape& shape, const Operands& io, int threads) {
  threads = DenseThreads(shape, io.batch, threads);
  const Matrix output_gradient = PanelsAt(io.scratch, io.batch);  // (N, outputs)
  PrepareOutputGradient(shape, io, threads, output_gradient);
  float* strips = io.scratch + PanelsSize(io.batch, shape.outputs);
  const EvenSplit panels =
      SplitAmongThreads(CeilDiv(shape.inputs, kPanel), kWidestStrip / kPanel, threads);
  ParallelFor(threads, panels.parts, [&](int strip, int thread) {
    const int first = panels.begin(strip) * kPanel;
    BackwardStrip(shape, io, output_gradient, first,
                  std::min(panels.size(strip) * kPanel, shape.inputs - first),
                  strips + thread * StripScratch(io.batch));
  });
}

}  // namespace gradwire
