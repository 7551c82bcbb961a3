// The arithmetic under the layers. No result of a back end depends on its earlier calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "common/tensors/batch.h"

namespace gradwire {

// The arrays of one layer. A forward kernel overwrites `output` and `saved`. A backward kernel
// finds them unchanged, and overwrites the last three gradients.
struct Operands {
  int batch = 0;                     // N
  const float* input = nullptr;      // (N, H, W, C)
  const float* weight = nullptr;     // in PyTorch's shape
  const float* bias = nullptr;       // (C')
  float* output = nullptr;           // (N, H', W', C')
  float* saved = nullptr;            // (N, H', W', C'), for the layers that ask for it
  float* scratch = nullptr;          // shared by all layers, so it holds anything on entry
  float* output_gradient = nullptr;  // (N, H', W', C')
  float* input_gradient = nullptr;   // (N, H, W, C); null if no layer below has weights
  float* weight_gradient = nullptr;
  float* bias_gradient = nullptr;
};

// Weights are (filters, input channels, kernel, kernel).
struct ConvolutionShape {
  ImageShape input;
  int filters = 1;
  int kernel = 1;
  int stride = 1;
  int padding = 0;
  bool relu = false;  // applied to the output

  ImageShape output() const {
    const auto extent = [this](int side) { return (side + 2 * padding - kernel) / stride + 1; };
    return {extent(input.height), extent(input.width), filters};
  }
  size_t filter_size() const { return static_cast<size_t>(input.channels) * kernel * kernel; }
  bool operator==(const ConvolutionShape&) const = default;
};

// Weights are (outputs, inputs).
struct DenseShape {
  int inputs = 1;
  int outputs = 1;
  bool relu = false;  // applied to the output
};

struct PoolShape {
  ImageShape input;
  int window = 1;
  int stride = 1;

  ImageShape output() const {
    const auto extent = [this](int side) { return (side - window) / stride + 1; };
    return {extent(input.height), extent(input.width), input.channels};
  }
};

// Which values a dropout layer drops.
struct DropoutMask {
  std::span<const uint64_t> noise_keys;  // (N)
  int layer = 0;
  float rate = 0;
};

// Whatever is not finite becomes NaN, so that a broken weight always reaches the loss.
// NOLINTNEXTLINE(misc-redundant-expression)
inline float Relu(float x) { return (x > 0 ? x : 0) + (x - x); }
inline float ReluGradient(float output, float gradient) { return output <= 0 ? 0 : gradient; }

class Backend {
 public:
  virtual ~Backend() = default;

  // Floats of Operands::scratch for both passes over at most `batch` examples.
  virtual size_t ConvolutionScratch(const ConvolutionShape& shape, int batch) const = 0;
  virtual void ConvolutionForward(const ConvolutionShape& shape, const Operands& io) const = 0;
  virtual void ConvolutionBackward(const ConvolutionShape& shape, const Operands& io) const = 0;

  virtual size_t DenseScratch(const DenseShape& shape, int batch) const = 0;
  virtual void DenseForward(const DenseShape& shape, const Operands& io) const = 0;
  // Leaves in `output_gradient` that from before any ReLU. `weight_gradient` may be null.
  virtual void DenseBackward(const DenseShape& shape, const Operands& io) const = 0;

  // The first maximum of a window wins, and NaN beats any number. `saved` holds how many pixels
  // after the window's first the winner is stored.
  virtual void MaxPoolForward(const PoolShape& shape, const Operands& io) const = 0;
  virtual void MaxPoolBackward(const PoolShape& shape, const Operands& io) const = 0;

  // `size` values per example.
  virtual void ReluForward(size_t size, const Operands& io) const = 0;
  virtual void ReluBackward(size_t size, const Operands& io) const = 0;

  // (N, size) to (N, size): zeroes the dropped values and divides the others by 1 - rate.
  virtual void Dropout(const DropoutMask& mask, size_t size, const float* from,
                       float* to) const = 0;

  virtual void Copy(size_t size, const float* from, float* to) const = 0;

  // (N, rows, columns) to (N, columns, rows).
  virtual void Transpose(int batch, int rows, int columns, const float* from, float* to) const = 0;

  // From `input`, (N, classes), to the probabilities in `output`. An input that is not finite makes
  // the loss NaN.
  virtual Score SoftmaxLossForward(int classes, std::span<const int32_t> labels,
                                   const Operands& io) const = 0;
  // The gradient of `scale` times the summed loss.
  virtual void SoftmaxLossBackward(int classes, std::span<const int32_t> labels, float scale,
                                   const Operands& io) const = 0;
};

}  // namespace gradwire
