#pragma once

#include <memory>
#include <string>

#include "models/kernels/gpu/cuda/compiler.h"
#include "models/kernels/gpu/cuda/convolution_library.h"
#include "models/kernels/gpu/device.h"

namespace gradwire::gpu::cuda {

// A card that this toolkit can use.
struct Candidate {
  int ordinal = 0;
  int capability = 0;
  Target target;
  std::string label;  // "GPU 0 (Tesla T4) on node3"
  DeviceInfo info;
  ConvolutionLibrary* cudnn = nullptr;  // null if there is none for this card
};

std::unique_ptr<Device> OpenCandidate(const Candidate& candidate, DeviceOptions options);

}  // namespace gradwire::gpu::cuda
