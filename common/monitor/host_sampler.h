// Measures what a whole host is doing.
#pragma once

#include <filesystem>

#include "common/monitor/host_counters.h"
#include "common/wire/host_sample.pb.h"

namespace gradwire {

// Never throws: whatever cannot be read from /proc counts as 0. So does a device during the
// interval in which it appears, vanishes or has its counters reset. The interfaces are those of the
// process's network namespace. One thread at a time may use it.
class HostSampler {
 public:
  // `root` is the folder that holds proc/.
  explicit HostSampler(const std::filesystem::path& root = "/");

  // Covers the time since the previous call, or since construction. If that was too short for the
  // kernel to count a tick, the CPU shares are the previous ones. Idle interfaces are left out.
  wire::HostSample Sample();

  // The averages from boot to the latest sample, as in dstat's first row, with every interface.
  wire::HostSample SinceBoot() const;

 private:
  CounterReader reader_;
  HostCounters counters_;
  double counted_at_;
  CpuTicks ticks_;  // of the latest interval that had any
};

// Bytes a second.
struct Traffic {
  double received = 0;
  double sent = 0;
};

// The traffic with other hosts: without loopback, and with each byte counted once.
Traffic NetworkTraffic(const wire::HostSample& sample);

}  // namespace gradwire
