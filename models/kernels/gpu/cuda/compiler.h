// Compiles the kernels' source with NVRTC, which needs no driver.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace gradwire::gpu::cuda {

struct Target {
  int capability = 0;  // 60 for 6.0
  bool ptx = false;    // for the driver to finish, in place of machine code

  bool operator==(const Target&) const = default;
};

// The compute capabilities that NVRTC knows, in rising order. Never empty.
std::vector<int> SupportedCapabilities();

// None if the card is older than all that are `supported`.
std::optional<Target> TargetFor(int capability, std::span<const int> supported);

// An image for cuModuleLoadData(). `source` is in the language of device.h's Program.
std::string CompileImage(const std::string& source, Target target);

}  // namespace gradwire::gpu::cuda
