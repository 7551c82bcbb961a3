#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <map>
#include "common/base/clock.h"
#include "common/checkpoint/checkpoint.pb.h"
#include "common/config/process_flags.h"
#include "common/files/run_directory.h"
#include "common/job/evaluation.h"
#include "common/job/learning_rate.h"
#include "common/job/plan.h"
#include "common/telemetry/diagnoses.h"
#include "common/telemetry/event_log.h"
#include "common/telemetry/gradient_fate.h"
#include "common/telemetry/job_monitor.h"
#include "common/telemetry/metrics_file.h"
#include "common/telemetry/progress.h"
#include "common/telemetry/summary.h"
#include "common/tensorboard/board.h"
#include "common/tensors/batch.h"
#include "common/tensors/tensor_spec.h"

namespace gradwire {

// Follows a job for its user: shows the progress and writes the run directory. It serves shard 0
// and single mode alike. One thread uses it.
class RunRecorder {
 public:
  // Claims the run directory, or with --resume takes it over at `start`, and sends this
  // `process`'s log there.
  RunRecorder(const ProcessOptions& options, const std::string& process, const wire::JobSpec& job,
              const checkpoint::Manifest& start);

  const RunDirectory& directory() const { return directory_; }
  uint64_t run_id() const { return lock_.run_id(); }
  // In this process.
  bool has_trained() const { return has_trained_; }

  // Starts the clock. The job's --threads is known only now.
  void OnTrainingStarts(int threads);
  void OnGradient(const GradientFate& fate);
  void OnBackup() { ++summary_.backup_slots; }
  // Returns whether the clock stops: for an evaluation, or because this was the last step.
  bool OnStep(const Score& score);
  // Returns whether the clock starts again. Throws an Error if the loss is not finite.
  bool OnEvaluation(const Evaluation& scores);
  // Whether the validation loss has gone too long without improving, so that the job is to end
  // here.
  bool stops_early() const { return summary_.stopped_early; }
  int64_t steps() const { return summary_.steps; }

  // For a checkpoint after `step`, which is this one or, in a job that was halted, just before it.
  checkpoint::Totals TotalsAt(int64_t step) const;
  void OnSaved(int64_t step, const std::filesystem::path& file);
  // Forgets the steps after the checkpoint, as the job has lost them.
  void GoBackTo(const checkpoint::Manifest& start);
  // Also says it.
  void OnEvent(const std::string& kind, const std::string& text);

  void OnInspection(const wire::Inspection& inspection);
  // Call it as the sample arrives, for that is the time it gets.
  void OnSample(const ProcessId& id, const wire::Sample& sample);

  // Writes summary.json and any trace, and prints the result of a run without `error`.
  void Finish(const std::optional<Error>& error);

 private:
  void CloseRow(const Evaluation& scores = {});
  void OnValidation(const Score& score);
  void ShowTotals();
  void Restore(const checkpoint::Manifest& start);
  void OnResumed(bool had_ended);
  std::string NameOfStart() const;
  Progress ProgressSinceRow() const;
  void Log(JobEvent event);
  void Tell(const std::string& line) const;
  void AnnounceDiagnoses();

  const RunDirectory directory_;
  const RunLock lock_;
  const JobPlan plan_;
  const size_t parameters_;
  const LearningRate learning_rate_;
  const ProgressStyle style_;
  const int64_t log_every_;
  Summary summary_;
  MetricsFile metrics_;
  JobMonitor monitor_;
  EventLog events_;
  Board board_;
  Diagnostician diagnostician_;

  bool has_trained_ = false;
  double clock_read_at_ = 0;
  checkpoint::Totals last_;  // the evaluation, and the step of the row
  // The steps since the last row of metrics.csv.
  Score row_score_;
  int64_t row_steps_ = 0;
  double row_seconds_ = 0;
  // Those before the last step, which another shard may lack when the job is halted.
  struct {
    Score score;
    int64_t steps = 0;
    double seconds = 0;
  } earlier_row_;
  Metronome redraw_{0.1};
  int64_t inspected_step_ = 0;
  std::map<std::pair<int, int>, int64_t>
      charted_at_;                      // by role and rank: the step of its last point
  std::map<int, std::string> devices_;  // by worker: the last one announced
};

// The last line of a result. It is apart since a launcher may have moved the run to another host.
void PrintWhereResultsAre(const std::filesystem::path& run_dir);

// For a run whose recorder was killed: writes the summary.json that it could not, from the config
// and the last row of metrics.csv. Does nothing if the run has a summary or had not begun.
void SummarizeAbandonedRun(const std::filesystem::path& run_dir, const Error& error);

}  // namespace gradwire
