#pragma once

#include <memory>

#include "models/kernels/gpu/device.h"

namespace gradwire::gpu {

// Our own convolution: it writes out every window as a row, a few examples at a time, and leaves
// the rest to the device's matrix product. `kernels` is kernels.cl.
std::unique_ptr<Convolution> MakeUnfoldedConvolution(Device& device, Program& kernels,
                                                     const ConvolutionShape& shape, int batch);

}  // namespace gradwire::gpu
