// Which OpenCL devices workers take.
#include <algorithm>
#include <cstdlib>
#include <vector>

#include "models/kernels/gpu/opencl/opencl_device.h"

namespace gradwire::gpu::opencl {
namespace {

constexpr const char* kChoiceVariable = "GRADWIRE_OPENCL_DEVICE";

struct Candidate {
  cl_device_id id = nullptr;
  DeviceInfo info;
  int merit = 0;
};

Candidate Examine(cl_platform_id platform, cl_device_id id) {
  const bool gpu = (Property<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) == 0;
  const bool discrete = Property<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) == CL_FALSE;
  return {id,
          {TextOf(clGetDeviceInfo, id, CL_DEVICE_NAME),
           Property<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE), gpu,
           fmt::format("{} {}", TextOf(clGetPlatformInfo, platform, CL_PLATFORM_NAME),
                       TextOf(clGetDeviceInfo, id, CL_DRIVER_VERSION))},
          gpu ? 1 + discrete : 0};
}

// A platform without devices answers with an error, as does a loader without platforms.
std::vector<Candidate> AllCandidates() {
  constexpr cl_uint kMost = 64;
  std::vector<cl_platform_id> platforms(kMost);
  cl_uint count = 0;
  if (clGetPlatformIDs(kMost, platforms.data(), &count) != CL_SUCCESS) count = 0;
  platforms.resize(std::min(count, kMost));
  std::vector<Candidate> candidates;
  for (cl_platform_id platform : platforms) {
    std::vector<cl_device_id> ids(kMost);
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, kMost, ids.data(), &count) != CL_SUCCESS)
      count = 0;
    ids.resize(std::min(count, kMost));
    for (cl_device_id id : ids) candidates.push_back(Examine(platform, id));
  }
  return candidates;
}

// Prefers discrete GPUs, then integrated ones, then processors. All come from one driver, because
// two drivers may offer the same card.
std::vector<Candidate> BestCandidates() {
  std::vector<Candidate> candidates = AllCandidates();
  if (candidates.empty()) {
    throw InputError(
        "OpenCL finds no device on this host; install the GPU's OpenCL driver, or pocl-opencl-icd "
        "to "
        "try it on the processor");
  }
  if (const char* words = std::getenv(kChoiceVariable)) {
    std::erase_if(candidates, [&](const Candidate& candidate) {
      return (candidate.info.name + " " + candidate.info.software).find(words) == std::string::npos;
    });
    if (candidates.empty()) {
      throw InputError(
          "no OpenCL device has '{}' in its name or its driver's; correct {} by what clinfo shows, "
          "or unset it",
          words, kChoiceVariable);
    }
  }
  const Candidate best = *std::ranges::max_element(candidates, {}, &Candidate::merit);
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return candidate.merit != best.merit || candidate.info.software != best.info.software;
  });
  return candidates;
}

class OpenClDriver : public Driver {
 public:
  std::vector<DeviceInfo> List() override {
    std::vector<DeviceInfo> devices;
    for (Candidate& candidate : BestCandidates()) devices.push_back(std::move(candidate.info));
    return devices;
  }

  std::unique_ptr<Device> Open(int index, const DeviceOptions& options) override {
    const Candidate chosen = BestCandidates().at(index);
    return MakeDevice(chosen.id, chosen.info, options);
  }
};

}  // namespace
}  // namespace gradwire::gpu::opencl

gradwire::gpu::Driver* GradwireDriver() {
  static gradwire::gpu::opencl::OpenClDriver driver;
  return &driver;
}
