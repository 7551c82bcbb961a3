#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/files/run_directory.h"
#include "common/telemetry/board.h"
#include "common/telemetry/job_monitor.h"
#include "common/telemetry/record_queue.h"

namespace gradwire {

// All that a run directory holds besides the weights, for `train` and `run` alike. No call throws
// for a disk that is full, and only the last three wait for one that is slow, each with a deadline.
// One thread uses it.
class RunRecords {
 public:
  // `metrics` writes metrics.csv, unless it is null. `history` is that of a run which is resumed.
  RunRecords(const RunDirectory& directory, Board board, std::unique_ptr<RecordWriter> metrics,
             JobHistory history = {});

  // Returns false if the record is dropped, as the disk is too far behind.
  bool Post(int64_t step, Record::Body body);
  // Gives the event its epoch, and adds it to the history.
  void Log(JobEvent event);
  // Call it as the sample arrives, for that is the time it gets.
  void OnSample(int64_t step, const ProcessId& id, wire::Sample sample);
  // Warns of records that have failed since the last call, and logs each as an event.
  void ReportFailures(int64_t step, double train_seconds);

  const JobHistory& history() const { return history_; }
  const JobMonitor& monitor() const { return monitor_; }

  // Gives metrics.csv and events.jsonl a moment to catch up. Any thread may call it.
  void AwaitResults();
  // Logs the job's last event, after any failure of the records before it.
  void End(int64_t step, double train_seconds, const std::optional<Error>& error);
  // Writes summary.json and waits for it. Readers take it to mean that the other files are whole.
  void Close(std::string summary);

 private:
  // Returns false if a disk is stuck.
  bool AwaitAll();

  const RunDirectory directory_;
  JobMonitor monitor_;
  JobHistory history_;
  // Two, because a subfolder may lie on another disk and must not hold up the results.
  RecordQueue results_;
  RecordQueue details_;
};

}  // namespace gradwire
