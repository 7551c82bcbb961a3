#pragma once

#include <memory>

#include "common/wire/host_sample.pb.h"

namespace gradwire {

// Reads this host's NVIDIA GPUs four times a second on a thread of its own. Only AwaitGpus() waits
// for that thread: a driver that is slow or hangs holds up neither a sample nor the process's exit.
// One thread at a time may use it.
class GpuWatch {
 public:
  GpuWatch();
  GpuWatch(const GpuWatch&) = delete;
  GpuWatch& operator=(const GpuWatch&) = delete;
  ~GpuWatch();

  // Waits for the first reading and returns the number of GPUs. Throws an Error with the reason if
  // there are none, or if the driver takes too long.
  int AwaitGpus();

  // Adds each GPU's mean use since the previous call, and its memory now. Adds nothing before the
  // first reading, without NVML, or while the driver hangs.
  void AddTo(wire::HostSample& sample);

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;  // shared with the thread, which may outlive this object
};

}  // namespace gradwire
