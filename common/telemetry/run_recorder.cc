#include "common/telemetry/run_recorder.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include <glog/logging.h>

#include <fmt/ranges.h>

#include "common/base/console.h"
#include "common/base/text.h"
#include "common/checkpoint/checkpoint_folder.h"
#include "common/config/job_config.h"
#include "common/files/whole_file.h"
#include "common/job/chunks.h"
#include "common/telemetry/metrics_file.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

std::string DescribeJob(const JobConfig& config, const JobPlan& plan, size_t parameters) {
  const std::string threads = Counted(config.threads(), "thread");
  const std::string processes = IsSingleProcess(config)
                                    ? threads
                                    : fmt::format("{} ps, {} with {} each", config.servers(),
                                                  Counted(config.workers(), "worker"), threads);
  std::string recipe =
      fmt::format("{}, lr {:g} ({})", config.optimizer(), config.lr(), config.lr_schedule());
  if (config.momentum() > 0) recipe += fmt::format(", momentum {:g}", config.momentum());
  if (config.weight_decay() > 0)
    recipe += fmt::format(", weight decay {:g}", config.weight_decay());
  const double epochs = static_cast<double>(plan.steps) / static_cast<double>(plan.StepsPerEpoch());
  return fmt::format("Training {} ({}) in {} mode: {}\n{} of {} x {} examples ({:.4g} epoch{}); {}",
                     config.model(), Counted(static_cast<int64_t>(parameters), "parameter"),
                     config.mode(), processes, Counted(plan.steps, "step"), plan.slots,
                     plan.batch_size, epochs, epochs == 1 ? "" : "s", recipe);
}

RunDirectory OpenRun(const ProcessOptions& options, const JobConfig& config) {
  return options.resume ? RunDirectory(options.run_dir)
                        : RunDirectory::Claim(options.run_dir, JobFileText(config));
}

// Those of the steps that a job keeps when it goes on from `step`.
std::vector<Diagnosis> DiagnosesBefore(int64_t step, const JobHistory& history) {
  std::vector<Diagnosis> found;
  std::set<std::string> kinds;
  for (const JobEvent& event : history.latest) {
    if (event.diagnosis && event.diagnosis->step < step &&
        kinds.insert(event.diagnosis->kind).second) {
      found.push_back(*event.diagnosis);
    }
  }
  return found;
}

}  // namespace

RunRecorder::RunRecorder(const ProcessOptions& options, const std::string& process,
                         const wire::JobSpec& job, const checkpoint::Manifest& start)
    : job_(job),
      directory_(OpenRun(options, job.config())),
      lock_(directory_),
      plan_(PlanOf(job)),
      learning_rate_(LearningRateOf(job)),
      test_split_(job),
      style_(options.progress),
      records_(directory_, Board(directory_.tensorboard(), job, /*first=*/!options.resume),
               MakeMetricsWriter(directory_.metrics(), start.totals().row_step(), job),
               options.resume ? ReadEventLog(directory_.events()) : JobHistory()),
      state_(job, start),
      diagnostician_(job, DiagnosesBefore(start.step(), records_.history())),
      announced_(diagnostician_.found().size()),
      inspected_step_(start.step()) {
  // Readers take a summary to mean that the job has ended.
  const bool had_ended = remove(directory_.summary());
  directory_.StartLog(process);
  // Not a mere record: the model cannot be used without it.
  if (!job.data_schema().empty())
    WriteFileAtomically(directory_.data_schema(), {job.data_schema()});
  if (options.resume) OnResumed(start, had_ended);
  records_.AwaitResults();  // metrics.csv shows the launcher that the run has begun
}

// A run whose events just break off has lost the process that kept them.
void RunRecorder::OnResumed(const checkpoint::Manifest& start, bool had_ended) {
  RemovePartialFiles(directory_.path());
  records_.Post(start.step(), record::WentBack{start.totals().row_step()});
  const auto& events = records_.history().latest;
  if (events.empty() ? had_ended || start.step() > 0 : events.back().kind == "end") {
    return OnEvent("resume", "resuming from " + NameOf(start));
  }
  Log({"loss", IsSingleProcess(job_.config()) ? "the process died" : "ps 0 died"});
  OnEvent("recovery", "resuming from " + NameOf(start));
}

void RunRecorder::GoBackTo(const checkpoint::Manifest& start) {
  state_ = JobState(job_, start);
  diagnostician_ = Diagnostician(job_, DiagnosesBefore(start.step(), records_.history()));
  announced_ = diagnostician_.found().size();
  inspected_step_ = start.step();
  records_.Post(start.step(), record::WentBack{start.totals().row_step()});
  if (has_trained_) OnEvent("recovery", "going back to " + NameOf(start));
}

std::string RunRecorder::NameOf(const checkpoint::Manifest& start) const {
  if (!start.has_job()) return "step 0, as there is no checkpoint yet";
  const std::filesystem::path file = CheckpointFolder(directory_).PathOf(start.step());
  return fmt::format("step {}, in {}", start.step(),
                     file.lexically_relative(directory_.path()).string());
}

void RunRecorder::OnSaved(int64_t step, const std::filesystem::path& file) {
  const std::string name = file.lexically_relative(directory_.path());
  Log({"save", fmt::format("saved step {} in {}", step, name)});
  Tell(fmt::format("Saved step {} in {}", step, name));
}

void RunRecorder::OnEvent(const std::string& kind, const std::string& text) {
  Say(text.starts_with("ps ") ? text : static_cast<char>(std::toupper(text[0])) + text.substr(1));
  Log({kind, text});
}

void RunRecorder::OnTrainingStarts(int threads) {
  clock_read_at_ = Now();
  if (std::exchange(has_trained_, true)) return;
  job_.mutable_config()->set_threads(threads);
  records_.Post(state_.steps(), record::FileText{directory_.config(), JobFileText(job_.config())});
  Say(DescribeJob(job_.config(), plan_, TotalSize(TensorsOf(job_))));
  if (const std::string caveat = test_split_.Caveat(); !caveat.empty()) Say("Warning: " + caveat);
  if (!records_.history().started_at) Log({"start", "training began"});
  clock_read_at_ = Now();
}

bool RunRecorder::OnStep(const Score& score) {
  const double now = Now();
  state_.OnStep(score, now - std::exchange(clock_read_at_, now));
  const int64_t steps = state_.steps();
  diagnostician_.OnStep(steps, score);
  AnnounceDiagnoses();

  if (style_ == ProgressStyle::kBar && redraw_.Due()) {
    // The whole run's pace, as a steadier guess of the time left.
    Progress progress = ProgressOf(state_.row());
    progress.seconds_per_step = state_.train_seconds() / static_cast<double>(steps);
    ShowStatusLine(ProgressBar(progress, StatusLineWidth()));
  }
  const bool row_due = steps % job_.config().log_every() == 0 || steps == plan_.steps;
  if (row_due && !plan_.EvaluatesAfter(steps)) CloseRow();
  return steps == plan_.steps || plan_.EvaluatesAfter(steps);
}

bool RunRecorder::OnEvaluation(const Evaluation& scores) {
  std::vector<std::string> parts;
  for (const auto& [split, score] :
       {std::pair{test_split_.is_training_data ? "training" : "test", scores.test},
        {"validation", scores.validation}}) {
    if (score.examples == 0) continue;
    if (!std::isfinite(score.loss_sum))
      throw Diverged(fmt::format("the {} loss", split), score.loss_sum, state_.steps());
    parts.push_back(fmt::format("{0} accuracy {1:.2f}%, {0} loss {2:.4f}", split,
                                100 * score.accuracy(), score.mean_loss()));
  }
  state_.OnEvaluation(scores);
  records_.Post(state_.steps(), record::Evaluated{scores});
  // A resume may add an evaluation to a step that has its row.
  if (state_.row().steps > 0) CloseRow(scores);
  Tell(fmt::format("After {}: {}", Counted(state_.steps(), "step"), fmt::join(parts, "; ")));
  if (state_.stops_early()) {
    OnEvent(
        "early_stop",
        fmt::format("stopping early, as the validation loss has not fallen in the {} since step {}",
                    Counted(state_.evaluations_since_best(), "evaluation"), state_.best_step()));
  }
  diagnostician_.OnEvaluation(scores);
  AnnounceDiagnoses();
  clock_read_at_ = Now();
  return state_.steps() < plan_.steps && !state_.stops_early();
}

void RunRecorder::OnInspection(const wire::Inspection& inspection) {
  state_.OnInspection(inspection.seconds());
  // Several workers may look at one step, and in async mode a look may be overtaken.
  if (inspection.step() <= inspected_step_ || inspection.step() > plan_.steps) return;
  inspected_step_ = inspection.step();
  records_.Post(inspection.step(), inspection);
  diagnostician_.OnInspection(inspection);
  AnnounceDiagnoses();
}

void RunRecorder::OnSample(const ProcessId& id, const wire::Sample& sample) {
  records_.OnSample(state_.steps(), id, sample);
  records_.ReportFailures(state_.steps(), state_.train_seconds());
  if (const std::string& device = sample.usage().device();
      !device.empty() && device != "cpu" && std::exchange(devices_[id.rank], device) != device) {
    Say(fmt::format("{} computes on {}", ProcessName(id.role, id.rank), Printable(device)));
  }
}

void RunRecorder::Finish(const std::optional<Error>& error) {
  ShowStatusLine("");
  // A resume reopens a row that a halt cut short, and cannot take back its own first step's points.
  if (state_.row().steps > 0) CloseRow({}, /*charted=*/!error || IsDivergence(*error));
  diagnostician_.OnEnd(error);
  AnnounceDiagnoses();
  records_.End(state_.steps(), state_.train_seconds(), error);
  if (job_.config().trace()) {
    records_.Post(
        state_.steps(),
        record::FileText{directory_.trace(), records_.monitor().TraceText(records_.history())});
  }
  const Summary summary = Summarize(error);
  records_.Close(SummaryJson(summary));
  if (error) return;
  if (style_ == ProgressStyle::kLines) {
    Say(fmt::format("Average {:.1f} examples/sec", summary.ExamplesPerSecond()));
  }
  PrintJobResult(SummaryText(summary));
}

Summary RunRecorder::Summarize(const std::optional<Error>& error) const {
  Summary summary{.config = job_.config(),
                  .error = error,
                  .processes = records_.monitor().Records(),
                  .hosts = records_.monitor().hosts(),
                  .gpus = records_.monitor().gpus(),
                  .diagnoses = diagnostician_.found(),
                  .history = records_.history(),
                  .test_split = test_split_};
  state_.Summarize(summary);
  if (const int shards = job_.config().servers(); shards > 0) {
    summary.shard_parameters.resize(shards);
    for (const Chunk& chunk : SplitIntoChunks(TensorsOf(job_), shards)) {
      summary.shard_parameters[chunk.shard] += static_cast<int64_t>(chunk.size);
    }
  }
  for (const wire::JobSpec::Tensor& tensor : job_.tensors()) {
    if (tensor.factored()) summary.factored.push_back(tensor.name());
  }
  return summary;
}

void RunRecorder::CloseRow(const Evaluation& scores, bool charted) {
  const JobState::Row row = state_.CloseRow();
  const Progress progress = ProgressOf(row);
  records_.Post(
      state_.steps(),
      record::Row{row.score, scores, state_.train_seconds(), state_.examples(),
                  learning_rate_.At(state_.steps() - 1), progress.examples_per_sec, charted});
  if (style_ == ProgressStyle::kLines) {
    Say(Timestamp() + ": " + ProgressLine(progress));
  } else {
    LOG(INFO) << ProgressLine(progress);
  }
}

Progress RunRecorder::ProgressOf(const JobState::Row& row) const {
  return {state_.steps(), plan_.steps, row.score.mean_loss() + row.score.mean_penalty(),
          static_cast<double>(row.score.examples) / row.seconds,
          row.seconds / static_cast<double>(row.steps)};
}

void RunRecorder::Log(JobEvent event) {
  event.step = state_.steps();
  event.train_seconds = state_.train_seconds();
  records_.Log(std::move(event));
}

void RunRecorder::Tell(const std::string& line) const {
  if (style_ == ProgressStyle::kNone) {
    LOG(INFO) << line;
  } else {
    Say(line);
  }
}

void RunRecorder::AnnounceDiagnoses() {
  while (announced_ < diagnostician_.found().size()) {
    const Diagnosis& diagnosis = diagnostician_.found()[announced_++];
    Say("Diagnosis: " + diagnosis.Text());
    Log({.kind = "diagnosis", .text = diagnosis.Text(), .diagnosis = diagnosis});
  }
}

void PrintWhereResultsAre(const std::filesystem::path& run_dir) {
  PrintJobResult(fmt::format("Results in     {}\n", run_dir.string()));
}

void SummarizeAbandonedRun(const std::filesystem::path& run_dir, const Error& error) {
  const RunDirectory directory(run_dir);
  if (!exists(directory.metrics()) || exists(directory.summary())) return;
  Summary summary{.config = ReadJobOfRun(directory.config()),
                  .error = error,
                  .history = ReadEventLog(directory.events())};
  SummarizeMetrics(directory.metrics(), summary);
  WriteFileAtomically(directory.summary(), {SummaryJson(summary)});
}

}  // namespace gradwire
