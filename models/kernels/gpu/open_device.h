// Finds the plug-ins, libgradwire-KIND.so beside the programs, and through them the devices. A kind
// is "cuda" or "opencl". A plug-in stays loaded, with all the libraries that it needs.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "models/kernels/gpu/device.h"

namespace gradwire::gpu {

// The files of this build's plug-ins, including those that a plug-in loads itself.
std::vector<std::filesystem::path> PluginFiles();

// Both throw an Error with the cause and the fix if there is no usable device of that kind.
std::vector<DeviceInfo> ListDevices(const std::string& kind);
// Opens the device whose index is `turn` modulo the number of devices.
std::unique_ptr<Device> OpenDevice(const std::string& kind, int turn, const DeviceOptions& options);

// Returns a text such as "NVIDIA A100 (40.0 GB; CUDA 12.4)", which also says if the device is not a
// GPU.
std::string Describe(const DeviceInfo& device);

}  // namespace gradwire::gpu
