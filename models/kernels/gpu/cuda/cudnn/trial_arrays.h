#pragma once

#include <cstddef>
#include <memory>

#include "models/kernels/gpu/cuda/convolution_library.h"

namespace gradwire::gpu::cuda {

// Arrays of small numbers on which to try a convolution.
class TrialArrays {
 public:
  TrialArrays(Card& card, const ConvolutionShape& shape, int batch, size_t workspace_bytes);

  // False if the card lacks the memory.
  bool complete() const { return input_ && filters_ && output_ && workspace_; }

  float* input() const { return input_.get(); }
  float* filters() const { return filters_.get(); }
  float* output() const { return output_.get(); }
  void* workspace() const { return workspace_.get(); }

 private:
  struct Release {
    Device* device;
    void operator()(float* array) const { device->Free(array); }
  };
  using Array = std::unique_ptr<float, Release>;

  static Array Filled(Card& card, size_t bytes);

  Array input_, filters_, output_, workspace_;
};

}  // namespace gradwire::gpu::cuda
