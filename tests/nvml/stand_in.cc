// Stands in for libnvidia-ml.so.1, with four GPUs: a healthy one, one under MIG, one that is lost
// from the start, and one that is lost after its first reading.
//
// STAND_IN_NVML names a fault: "mismatch" fails nvmlInit, and "hang" never returns from it, with a
// lock held that the library's destructor needs. A call of nvmlInit leaves the file "nvml_started".
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <string_view>

struct StandInGpu {
  const char* name;
  int readings;
};

namespace {

enum Status { kSuccess = 0, kUninitialized = 1, kNotSupported = 3, kLost = 15, kMismatch = 18 };

StandInGpu devices[] = {{"Stand-in P100"}, {"Stand-in MIG"}, {"Stand-in lost"}, {"Stand-in frail"}};
bool started = false;
std::mutex driver;

[[gnu::destructor]] void Unload() { const std::lock_guard lock(driver); }

bool IsLost(const StandInGpu* device) { return device == &devices[3] && device->readings > 1; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() {
  const std::lock_guard lock(driver);
  std::ofstream("nvml_started").put('\n');
  const char* setting = std::getenv("STAND_IN_NVML");
  const std::string_view fault = setting != nullptr ? setting : "";
  while (fault == "hang") pause();
  started = fault != "mismatch";
  return started ? kSuccess : kMismatch;
}

const char* nvmlErrorString(int status) {
  return status == kMismatch ? "Driver/library version mismatch" : "Unknown Error";
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = std::size(devices);
  return started ? kSuccess : kUninitialized;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, StandInGpu** device) {
  *device = &devices[index];
  return index == 2 ? kLost : kSuccess;
}

int nvmlDeviceGetName(StandInGpu* device, char* name, unsigned length) {
  std::snprintf(name, length, "%s", device->name);
  return kSuccess;
}

// Of the GPU, then of its memory.
int nvmlDeviceGetUtilizationRates(StandInGpu* device, unsigned* percent) {
  ++device->readings;
  percent[0] = 87;
  percent[1] = 12;
  return device == &devices[1] ? kNotSupported : IsLost(device) ? kLost : kSuccess;
}

// Total, free, used.
int nvmlDeviceGetMemoryInfo(StandInGpu* device, unsigned long long* bytes) {
  bytes[0] = 16ULL << 30;
  bytes[1] = 11ULL << 30;
  bytes[2] = 5ULL << 30;
  return IsLost(device) ? kLost : kSuccess;
}
}
// NOLINTEND(readability-identifier-naming)
