#include "tests/device/on_device.h"

#include <cstdlib>

#include "common/base/program.h"
#include "models/kernels/gpu/open_device.h"

namespace gradwire {

void OnDevice::SetUp() {
  const std::optional<Error> error = ErrorFrom([&] { Open({}); });
  if (!error) return;
  const char* required = std::getenv("GRADWIRE_REQUIRE_DEVICE");
  if (required != nullptr && GetParam() == required) FAIL() << error->what();
  GTEST_SKIP() << error->what();
}

void OnDevice::Open(const gpu::DeviceOptions& options) {
  device_.reset();
  if (GetParam() != "cpu") device_ = gpu::OpenDevice(GetParam(), 0, options);
}

const auto kKindAsName = [](const auto& kind) { return kind.param; };
INSTANTIATE_TEST_SUITE_P(Devices, OnDevice, testing::Values("cpu", "opencl", "cuda"), kKindAsName);
INSTANTIATE_TEST_SUITE_P(Devices, OnGpu, testing::Values("opencl", "cuda"), kKindAsName);

}  // namespace gradwire
