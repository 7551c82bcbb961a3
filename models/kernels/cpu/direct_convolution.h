#pragma once

#include "models/kernels/backend.h"

namespace gradwire {

// One pass of an ungrouped convolution as plain sums of products, vectorised over the filters. It
// is for a model's first layer, whose few channels would leave most of Winograd's panels empty, and
// so it yields no input gradient.
class DirectConvolution {
 public:
  // Cheap: it only lays out io.scratch, which may be null if just scratch_size() is wanted.
  DirectConvolution(const ConvolutionShape& shape, const Operands& io, int threads);

  // The same for any batch.
  size_t scratch_size() const {
    return (threads_ + 1) * matrix_size_ + threads_ * (padded_size_ + pixels_size_);
  }

  void Forward() const;
  void Backward() const;

 private:
  // A thread's scratch.
  struct Work {
    float* matrix;  // as weights(), for sums of gradients
    float* padded;  // an example's input amid its padding
    float* pixels;  // (H' * W', columns): its output's gradient
  };

  // (taps + 1, columns): the weights in the order (kernel, kernel, C), then the bias.
  float* weights() const { return io_.scratch; }
  Work WorkOf(int thread) const;
  template <typename Visit>
  void ForEachWeight(Visit visit) const;
  void Pad(int example, float* padded) const;

  ConvolutionShape shape_;
  Operands io_;
  int threads_;
  int columns_;  // the filters, rounded up to whole tiles
  ptrdiff_t padded_row_;
  size_t matrix_size_;
  size_t padded_size_;
  size_t pixels_size_;
};

}  // namespace gradwire
