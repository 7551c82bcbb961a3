#pragma once

#include <limits>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "common/base/clock.h"
#include "common/telemetry/event_log.h"
#include "common/telemetry/gpu_record.h"
#include "common/telemetry/process_record.h"

namespace gradwire {

// Puts every process's samples on this process's clock, and keeps what the summary and the trace
// need of them. It knows no files. One thread uses it.
class JobMonitor {
 public:
  // Call it as soon as the sample arrives, because the clocks are compared at that moment.
  void OnSample(const ProcessId& id, const wire::Sample& sample);

  // Returns the time for records, in seconds since 1970.
  double Epoch() const { return epoch_at_zero_ + Now(); }

  // Returns each process's latest usage, servers first.
  std::vector<ProcessRecord> Records() const;

  // These have an entry for each host that has reported its hardware or GPUs.
  const std::map<std::string, wire::Hardware>& hosts() const { return hosts_; }
  const std::map<std::string, GpuRecords>& gpus() const { return gpus_; }

  // Returns the text of trace.json.
  std::string TraceText(const JobHistory& history) const;

 private:
  struct Process {
    ProcessRecord record;
    double clock_offset = 0;
    double offset_round_trip = std::numeric_limits<double>::infinity();
    wire::Spans spans;
  };

  // Read once, so that a change of the system's time moves no row.
  const double epoch_at_zero_ = EpochSeconds() - Now();
  std::map<std::pair<int, int>, Process> processes_;
  std::map<std::string, wire::Hardware> hosts_;
  std::map<std::string, GpuRecords> gpus_;
};

}  // namespace gradwire
