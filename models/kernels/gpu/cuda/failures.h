// What to tell the user when CUDA fails. Nothing here needs a driver.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <cuda_runtime_api.h>

#include "common/base/error.h"

namespace gradwire::gpu::cuda {

// Versions are as CUDA gives them: 12040 is 12.4.
struct Installation {
  std::string host;
  int driver_version = 0;  // the newest CUDA that the driver runs; 0 without a driver
  int runtime_version = 0;
  std::optional<std::string> visible_devices;  // CUDA_VISIBLE_DEVICES
};

Installation InstallationOfThisHost();

std::string VersionText(int version);

// Explains why cudaGetDeviceCount() returned `status`.
Error NoDeviceError(cudaError_t status, const Installation& installation);

// Compute capabilities are 60 for 6.0. `oldest` is the first that the toolkit supports.
Error OldDeviceError(std::string_view device, int capability, int oldest,
                     const Installation& installation);

// Here and below, `device` is such as "GPU 0 (Tesla T4) on node3".
Error OpenError(cudaError_t status, std::string_view device);

// A failure of `call` on a device that is open. It may stem from work that was queued earlier.
Error CallError(std::string_view device, std::string_view call, std::string_view status);
Error MemoryError(std::string_view device);

}  // namespace gradwire::gpu::cuda
