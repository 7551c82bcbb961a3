#pragma once

#include <memory>

#include "models/kernels/gpu/device.h"
#include "models/kernels/gpu/opencl/handles.h"

namespace gradwire::gpu::opencl {

std::unique_ptr<Device> MakeDevice(cl_device_id id, DeviceInfo info, const DeviceOptions& options);

}  // namespace gradwire::gpu::opencl
