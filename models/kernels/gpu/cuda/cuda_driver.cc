// The plug-in's entry: finds the cards and cuDNN, without making a context on any card.
#include <dlfcn.h>

#include <filesystem>

#include "models/kernels/gpu/cuda/cuda_device.h"
#include "models/kernels/gpu/cuda/failures.h"

namespace gradwire::gpu::cuda {
namespace {

struct Cudnn {
  ConvolutionLibrary* library = nullptr;
  std::string why_not;
};

Cudnn LoadCudnn() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&LoadCudnn), &self);
  const auto file = std::filesystem::path(self.dli_fname ? self.dli_fname : "")
                        .replace_filename("libgradwire-cudnn.so");
  if (std::error_code unreadable; !exists(file, unreadable)) return {.why_not = " in this build"};
  void* plugin = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = plugin ? dlsym(plugin, "GradwireCudnn") : nullptr;
  if (entry == nullptr) return {.why_not = fmt::format(": {}", dlerror())};
  return {reinterpret_cast<decltype(&GradwireCudnn)>(entry)()};
}

void OfferCudnn(Candidate& candidate) {
  static const Cudnn loaded = LoadCudnn();
  ConvolutionLibrary* const cudnn = loaded.library;
  std::string& software = candidate.info.software;
  if (cudnn == nullptr) {
    software += ", no cuDNN" + loaded.why_not;
    return;
  }
  software += ", cuDNN " + cudnn->version();
  if (cudnn->Supports(candidate.capability)) {
    candidate.cudnn = cudnn;
  } else {
    software += " unused, as this GPU needs 9.10 or older";
  }
}

// Leaves out cards that are too old, such as one that only drives a screen. Never empty.
std::vector<Candidate> FindCandidates() {
  int count = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count == 0) status = cudaErrorNoDevice;
  const Installation installation = InstallationOfThisHost();
  if (status != cudaSuccess) throw NoDeviceError(status, installation);

  const std::vector<int> supported = SupportedCapabilities();
  std::vector<Candidate> candidates;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp card{};
    status = cudaGetDeviceProperties(&card, ordinal);
    if (status != cudaSuccess) throw NoDeviceError(status, installation);
    const int capability = card.major * 10 + card.minor;
    const std::optional<Target> target = TargetFor(capability, supported);
    if (!target) {
      if (candidates.empty() && ordinal + 1 == count)
        throw OldDeviceError(card.name, capability, supported.front(), installation);
      continue;
    }
    candidates.push_back(
        {.ordinal = ordinal,
         .capability = capability,
         .target = *target,
         .label = fmt::format("GPU {} ({}) on {}", ordinal, card.name, installation.host),
         .info = {.name = card.name,
                  .memory_bytes = card.totalGlobalMem,
                  .software = "CUDA " + VersionText(installation.runtime_version)}});
    OfferCudnn(candidates.back());
  }
  return candidates;
}

class CudaDriver final : public Driver {
 public:
  std::vector<DeviceInfo> List() override {
    std::vector<DeviceInfo> devices;
    for (const Candidate& candidate : FindCandidates()) devices.push_back(candidate.info);
    return devices;
  }

  std::unique_ptr<Device> Open(int index, const DeviceOptions& options) override {
    return OpenCandidate(FindCandidates().at(index), options);
  }
};

}  // namespace
}  // namespace gradwire::gpu::cuda

gradwire::gpu::Driver* GradwireDriver() {
  static gradwire::gpu::cuda::CudaDriver driver;
  return &driver;
}
