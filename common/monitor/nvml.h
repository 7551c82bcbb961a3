// NVIDIA's management library, which comes with the driver and is loaded at run time.
#pragma once

#include <vector>

#include "common/wire/host_sample.pb.h"

namespace gradwire {

using GpuSamples = std::vector<wire::HostSample::Gpu>;

// Any call may take seconds, or hang with the driver; GpuWatch shields callers from it. One
// thread at a time may use it. The library stays loaded and initialised until the process ends.
class Nvml {
 public:
  // Loads the library. Throws an Error if this host has none.
  Nvml();

  // Throws an Error if the driver does not answer, or has no GPU.
  void Start();

  // Returns the current use and memory of each GPU that Start() found, where the driver has them.
  GpuSamples Read();

 private:
  // These follow nvml.h, so that building needs no part of CUDA.
  using Status = int;    // nvmlReturn_t
  using Handle = void*;  // nvmlDevice_t
  struct Utilization {
    unsigned gpu;
    unsigned memory;
  };
  struct Memory {
    uint64_t total;
    uint64_t free;
    uint64_t used;
  };

  Status (*init_)() = nullptr;
  const char* (*error_string_)(Status) = nullptr;
  Status (*count_)(unsigned*) = nullptr;
  Status (*handle_)(unsigned, Handle*) = nullptr;
  Status (*name_)(Handle, char*, unsigned) = nullptr;
  Status (*utilization_)(Handle, Utilization*) = nullptr;
  Status (*memory_)(Handle, Memory*) = nullptr;

  std::vector<Handle> handles_;  // null for a GPU that is lost, or closed to this user
  GpuSamples gpus_;              // with only their indices and names set
};

}  // namespace gradwire
