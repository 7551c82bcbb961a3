#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/launch/program_hosts.h"
#include "cli/launch/program_metrics.h"
#include "common/files/run_directory.h"
#include "common/telemetry/run_records.h"
#include "common/telemetry/summary.h"

namespace gradwire {

// Posts the records of a user's program and shows its progress. Only the constructor and Finish()
// wait for the disk.
class ProgramRecorder {
 public:
  // What a rank's client tells of itself.
  struct ClientUsage {
    int64_t steps = 0;
    uint64_t bytes_sent = 0;
    uint64_t bytes_received = 0;
    double wait_seconds = 0;
    double seconds = 0;
  };

  // Claims the directory. Both arguments must outlive it.
  ProgramRecorder(const ProgramJob& job, const ProgramHosts& hosts);

  RunRecords& records() { return records_; }

  // Starts the run's clock again, so that it leaves out the time that programs take to load.
  void OnAllConnected();
  void OnLog(int rank, int64_t step, const ProgramMetrics::Values& values);
  void OnClientUsage(int rank, const ClientUsage& usage) { processes_[rank].client = usage; }
  // Takes the samples and exits in it.
  void OnNews(const agent::News& news);
  // Call it often.
  void Poll();

  // Writes the summary, and prints it if there is no error.
  void Finish(const std::optional<Error>& error);

 private:
  struct Process {
    wire::Usage usage;
    std::optional<ClientUsage> client;
    std::optional<int64_t> logged_step;  // the highest, while it runs
  };

  ProcessId IdOf(int id) const;
  void ChartUpTo(int64_t step);
  void ShowProgress();
  std::string FinalJson() const;

  const ProgramJob& job_;
  const ProgramHosts& hosts_;
  const RunDirectory directory_;
  const RunLock lock_;
  ProgramMetrics metrics_;
  RunRecords records_;
  Summary summary_;
  std::vector<Process> processes_;
  double began_ = Now();
  int64_t charted_step_ = -1;
  int64_t shown_step_ = -1;
  bool out_of_columns_ = false;
  PeriodicTimer flushes_{0.1};
  PeriodicTimer progress_lines_{5, 5};
};

}  // namespace gradwire
