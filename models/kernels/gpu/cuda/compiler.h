// Compiles the kernels' source with NVRTC, which needs no driver.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace gradwire::gpu::cuda {

struct Target {
  int capability = 0;  // 60 for 6.0
  bool ptx = false;    // whether to emit PTX, which the driver compiles further

  bool operator==(const Target&) const = default;
};

// The compute capabilities that NVRTC knows, in rising order. Never empty.
std::vector<int> SupportedCapabilities();

// Returns nothing if the card is older than all the `supported` capabilities.
std::optional<Target> TargetFor(int capability, std::span<const int> supported);

// Returns an image for cuModuleLoadData(). `source` is in the language that device.h describes.
std::string CompileImage(const std::string& source, Target target);

}  // namespace gradwire::gpu::cuda
