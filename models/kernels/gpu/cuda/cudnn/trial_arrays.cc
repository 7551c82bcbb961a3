#include "models/kernels/gpu/cuda/cudnn/trial_arrays.h"

namespace gradwire::gpu::cuda {

TrialArrays::TrialArrays(Card& card, const ConvolutionShape& shape, int batch,
                         size_t workspace_bytes)
    : input_(Filled(card, sizeof(float) * batch * shape.input.size())),
      filters_(Filled(card, sizeof(float) * shape.filters * shape.filter_size())),
      output_(Filled(card, sizeof(float) * batch * shape.output().size())),
      workspace_(Filled(card, workspace_bytes)) {}

TrialArrays::Array TrialArrays::Filled(Card& card, size_t bytes) {
  constexpr int kByte = 0x3c;  // four of them are the float 0.011
  Array array(static_cast<float*>(card.device().Allocate(bytes)), Release{&card.device()});
  if (!array) return array;
  const cudaError_t status = cudaMemsetAsync(array.get(), kByte, bytes, card.compute_stream());
  if (status != cudaSuccess)
    card.Fail("cudaMemsetAsync", cudaGetErrorName(status), status == cudaErrorMemoryAllocation);
  return array;
}

}  // namespace gradwire::gpu::cuda
