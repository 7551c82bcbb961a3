#pragma once

#include <memory>

#include <cudnn.h>

#include "models/kernels/gpu/cuda/convolution_library.h"

namespace gradwire::gpu::cuda {

// cuDNN on one card's compute queue. It outlives its convolutions.
struct Session {
  Card& card;
  cudnnHandle_t handle;
  DeviceOptions options;
};

// As Device::PlanConvolution().
std::unique_ptr<Convolution> PlanWithCudnn(const Session& session, const ConvolutionShape& shape,
                                           int batch, bool with_input_gradient);

}  // namespace gradwire::gpu::cuda
