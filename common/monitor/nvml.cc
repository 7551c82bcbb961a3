#include "common/monitor/nvml.h"

#include <dlfcn.h>

#include <array>

#include "common/base/error.h"
#include "common/base/text.h"

namespace gradwire {
namespace {

constexpr int kNvmlSuccess = 0;
constexpr int kNvmlNoPermission = 4;
constexpr int kNvmlVersionMismatch = 18;
constexpr unsigned kNvmlNameBytes = 96;

template <typename Function>
bool FindNvmlFunction(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

const char* FixForNvml(int status) {
  if (status == kNvmlVersionMismatch) return "reboot, so that the updated driver is loaded";
  if (status == kNvmlNoPermission) return "give this user access to /dev/nvidia*";
  return "check that nvidia-smi works";
}

}  // namespace

Nvml::Nvml() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library != nullptr && FindNvmlFunction(library, "nvmlInit_v2", init_) &&
      FindNvmlFunction(library, "nvmlErrorString", error_string_) &&
      FindNvmlFunction(library, "nvmlDeviceGetCount_v2", count_) &&
      FindNvmlFunction(library, "nvmlDeviceGetHandleByIndex_v2", handle_) &&
      FindNvmlFunction(library, "nvmlDeviceGetName", name_) &&
      FindNvmlFunction(library, "nvmlDeviceGetUtilizationRates", utilization_) &&
      FindNvmlFunction(library, "nvmlDeviceGetMemoryInfo", memory_)) {
    return;
  }
  throw InputError(
      "GPUs are read through NVIDIA's NVML, which cannot be loaded ({}); install NVIDIA's driver, "
      "or add the folder of libnvidia-ml.so.1 to LD_LIBRARY_PATH",
      Printable(dlerror()));
}

void Nvml::Start() {
  unsigned count = 0;
  Status status = init_();
  if (status == kNvmlSuccess) status = count_(&count);
  if (status != kNvmlSuccess) {
    throw JobError("NVML cannot reach NVIDIA's driver ({}); {}", Printable(error_string_(status)),
                   FixForNvml(status));
  }
  if (count == 0) throw JobError("NVIDIA's driver finds no GPU; check that nvidia-smi lists one");
  for (unsigned index = 0; index < count; ++index) {
    Handle handle = nullptr;
    if (handle_(index, &handle) != kNvmlSuccess) handle = nullptr;
    handles_.push_back(handle);
    wire::HostSample::Gpu& gpu = gpus_.emplace_back();
    gpu.set_index(index);
    std::array<char, kNvmlNameBytes> name{};
    if (handle != nullptr && name_(handle, name.data(), kNvmlNameBytes) == kNvmlSuccess) {
      gpu.set_name(name.data());
    }
  }
}

GpuSamples Nvml::Read() {
  GpuSamples gpus = gpus_;
  for (wire::HostSample::Gpu& gpu : gpus) {
    Handle handle = handles_[gpu.index()];
    if (handle == nullptr) continue;
    // Each may fail alone: MIG hides the use, and a GPU that shares the host's memory has none.
    if (Utilization use{}; utilization_(handle, &use) == kNvmlSuccess) {
      gpu.set_use_known(true);
      gpu.set_use(static_cast<float>(use.gpu));
    }
    if (Memory memory{}; memory_(handle, &memory) == kNvmlSuccess) {
      gpu.set_memory_used(memory.used);
      gpu.set_memory_total(memory.total);
    }
  }
  return gpus;
}

}  // namespace gradwire
