#pragma once

#include <filesystem>
#include <string>

#include "common/base/clock.h"
#include "common/telemetry/process_record.h"
#include "common/tensorboard/event_file.h"
#include "common/tensors/batch.h"

namespace gradwire {

// What a run shows in TensorBoard, and under which tags. One thread at a time uses it. Only
// Flush() touches the disk.
class Board {
 public:
  // Opens a new file. The run's `first` one gets the model's graph.
  Board(const std::filesystem::path& folder, const wire::JobSpec& job, bool first);
  // For a user's program, which has no graph to show.
  explicit Board(const std::filesystem::path& folder) : file_(folder) {}

  // The time of what is added from here on, in seconds since 1970.
  void set_epoch(double epoch) { epoch_ = epoch; }

  // Makes TensorBoard discard the points of later steps, in this file or an earlier one.
  void GoBackTo(int64_t step);

  void AddTraining(int64_t step, const Score& score, double rate, double examples_per_sec);
  void AddEvaluation(int64_t step, const Score& score, const std::string& split);
  void AddValue(int64_t step, const std::string& tag, double value);
  void AddInspection(const wire::Inspection& inspection);
  void AddHost(int64_t step, const std::string& name, const wire::HostSample& sample);
  void AddProcess(int64_t step, const ProcessRecord& process);

  void Flush() { file_.Flush(); }

 private:
  void AddScalar(const std::string& tag, double value);
  void AddHistogram(const std::string& tag, const wire::Distribution& distribution);
  void Commit(int64_t step);

  EventFile file_;
  double epoch_ = EpochSeconds();
  tensorboard::Event event_;  // the values since the last Commit()
};

}  // namespace gradwire
