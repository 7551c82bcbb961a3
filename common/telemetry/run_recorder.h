#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/base/clock.h"
#include "common/config/process_flags.h"
#include "common/files/run_directory.h"
#include "common/job/learning_rate.h"
#include "common/telemetry/diagnoses.h"
#include "common/telemetry/job_state.h"
#include "common/telemetry/progress.h"
#include "common/telemetry/run_records.h"

namespace gradwire {

// Follows a built-in job for its user. It passes what happens to the JobState and the
// Diagnostician, shows the progress, and posts the records. It serves shard 0 and single mode
// alike. One thread uses it, and only the constructor and Finish() wait for the disk.
class RunRecorder {
 public:
  // Claims the run directory, or with --resume takes it over at `start`, and sends this
  // `process`'s log there.
  RunRecorder(const ProcessOptions& options, const std::string& process, const wire::JobSpec& job,
              const checkpoint::Manifest& start);

  const RunDirectory& directory() const { return directory_; }
  uint64_t run_id() const { return lock_.run_id(); }
  const JobState& state() const { return state_; }
  RunRecords& records() { return records_; }
  // In this process.
  bool has_trained() const { return has_trained_; }

  // Starts the clock. The job's --threads is known only now.
  void OnTrainingStarts(int threads);
  void OnGradient(const GradientFate& fate) { state_.OnGradient(fate); }
  void OnBackup() { state_.OnBackup(); }
  // Returns whether the clock stops: for an evaluation, or because this was the last step.
  bool OnStep(const Score& score);
  // Returns whether the clock starts again. Throws an Error if the loss is not finite.
  bool OnEvaluation(const Evaluation& scores);

  void OnSaved(int64_t step, const std::filesystem::path& file);
  // Forgets the steps after the checkpoint, as the job has lost them.
  void GoBackTo(const checkpoint::Manifest& start);
  // Records the event and tells the user.
  void OnEvent(const std::string& kind, const std::string& text);

  void OnInspection(const wire::Inspection& inspection);
  // Call it as the sample arrives, for that is the time it gets.
  void OnSample(const ProcessId& id, const wire::Sample& sample);

  // Writes summary.json and any trace, and prints the result of a run without `error`.
  void Finish(const std::optional<Error>& error);

 private:
  void CloseRow(const Evaluation& scores = {}, bool charted = true);
  void OnResumed(const checkpoint::Manifest& start, bool had_ended);
  std::string NameOf(const checkpoint::Manifest& start) const;
  Progress ProgressOf(const JobState::Row& row) const;
  Summary Summarize(const std::optional<Error>& error) const;
  void Log(JobEvent event);
  void Tell(const std::string& line) const;
  void AnnounceDiagnoses();

  wire::JobSpec job_;
  const RunDirectory directory_;
  const RunLock lock_;
  const JobPlan plan_;
  const LearningRate learning_rate_;
  const TestSplit test_split_;
  const ProgressStyle style_;
  RunRecords records_;
  JobState state_;
  Diagnostician diagnostician_;

  size_t announced_;  // of the diagnoses
  bool has_trained_ = false;
  double clock_read_at_ = 0;
  PeriodicTimer redraw_{0.1};
  int64_t inspected_step_;
  std::map<int, std::string> devices_;  // by worker: the last one announced
};

// The last line of a result. It is apart since a launcher may have moved the run to another host.
void PrintWhereResultsAre(const std::filesystem::path& run_dir);

// For a run whose recorder was killed: writes the summary.json that it could not, from the config
// and the last row of metrics.csv. Does nothing if the run has a summary or had not begun.
void SummarizeAbandonedRun(const std::filesystem::path& run_dir, const Error& error);

}  // namespace gradwire
