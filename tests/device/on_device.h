// One suite for every kind of device. A test skips where its device is missing, unless
// GRADWIRE_REQUIRE_DEVICE names that kind.
#pragma once

#include <memory>
#include <string>

#include <gtest/gtest.h>

#include "models/kernels/gpu/device.h"

namespace gradwire {

class OnDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void Open(const gpu::DeviceOptions& options);

  std::unique_ptr<gpu::Device> device_;  // null for the CPU
};

// A suite for the features that only the GPU back end has.
class OnGpu : public OnDevice {};

}  // namespace gradwire
