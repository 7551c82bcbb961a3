#pragma once

#include <fstream>
#include <limits>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "common/base/clock.h"
#include "common/files/run_directory.h"
#include "common/monitor/dstat_csv.h"
#include "common/telemetry/event_log.h"
#include "common/telemetry/gpu_log.h"
#include "common/telemetry/process_record.h"

namespace gradwire {

// Puts every process's samples on this process's clock, and into the run directory: resources/,
// gpus/, processes.csv and trace.json. One thread uses it. Throws an Error if it cannot write.
class JobMonitor {
 public:
  explicit JobMonitor(const RunDirectory& directory);

  // Call it as the sample arrives, for that is the time it gets.
  void OnSample(const ProcessId& id, const wire::Sample& sample);

  // The time as the rows have it: seconds since 1970.
  double Epoch() const { return epoch_at_zero_ + Now(); }

  // The latest of each process, servers first.
  std::vector<ProcessRecord> Records() const;

  // By host, of those that have sent any.
  std::map<std::string, GpuRecords> Gpus() const;

  void SaveTrace(const JobHistory& history) const;

 private:
  struct Process {
    ProcessRecord record;
    double clock = 0;  // its own, at that record
    double clock_offset = 0;
    double offset_round_trip = std::numeric_limits<double>::infinity();
    wire::Spans spans;
  };

  void AppendRates(const Process& before, const wire::Sample& sample, double epoch);

  const RunDirectory directory_;
  const double epoch_at_zero_;  // read once, so that a change of the system's time moves no row
  std::map<std::pair<int, int>, Process> processes_;
  std::map<std::string, DstatCsv> hosts_;
  std::map<std::string, GpuLog> gpus_;
  std::ofstream rates_;
};

}  // namespace gradwire
