#pragma once

#include "models/kernels/backend.h"
#include "models/kernels/cpu/parallel.h"

namespace gradwire {

// One pass of an ungrouped convolution as plain sums of products, vectorised over the filters. It
// is for a model's first layer, whose few channels would leave most of Winograd's panels empty, and
// so it yields no input gradient.
class DirectConvolution {
 public:
  // This only lays out io.scratch, which may be null if just scratch_size() is wanted.
  DirectConvolution(const ConvolutionShape& shape, const Operands& io, int threads);

  // It is never larger for a smaller batch.
  size_t scratch_size() const {
    return (parts_.parts + 1) * matrix_size_ + threads_ * (padded_size_ + pixels_size_);
  }

  void Forward() const;
  void Backward() const;

 private:
  // (taps + 1, columns): the weights in the order (kernel, kernel, C), then the bias.
  float* weights() const { return io_.scratch; }
  // The gradient of weights(), summed over one part of the batch.
  float* PartSums(int part) const { return weights() + (part + 1) * matrix_size_; }
  // A thread's copy of one example's input, with the padding around it.
  float* PaddedInput(int thread) const {
    return PartSums(parts_.parts) + thread * (padded_size_ + pixels_size_);
  }
  // A thread's copy of one example's output gradient, (H' * W', columns).
  float* PixelGradients(int thread) const { return PaddedInput(thread) + padded_size_; }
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
  EvenSplit parts_;  // of the batch
};

}  // namespace gradwire
