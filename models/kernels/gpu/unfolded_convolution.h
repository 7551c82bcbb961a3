#pragma once

#include <memory>

#include "models/kernels/gpu/device.h"

namespace gradwire::gpu {

// A convolution by im2col. It writes out every window as a row, a few examples at a time, and then
// uses the device's matrix product. `kernels` is the compiled kernels.cl.
std::unique_ptr<Convolution> MakeUnfoldedConvolution(Device& device, Program& kernels,
                                                     const ConvolutionShape& shape, int batch);

}  // namespace gradwire::gpu
