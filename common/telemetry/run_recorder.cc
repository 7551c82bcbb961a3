#include "common/telemetry/run_recorder.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

#include <glog/logging.h>

#include <fmt/ranges.h>
#include <set>
#include <vector>

#include "common/base/console.h"
#include "common/base/program.h"
#include "common/base/text.h"
#include "common/checkpoint/checkpoint_folder.h"
#include "common/config/job_config.h"
#include "common/files/whole_file.h"
#include "common/job/chunks.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

std::string DescribeJob(const JobConfig& config, const JobPlan& plan, size_t parameters) {
  const std::string threads = Counted(config.threads(), "thread");
  const std::string processes = config.mode() == "single"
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

Summary::Test TestOf(const Score& score) {
  return {score.mean_loss(), score.accuracy(), score.examples};
}

}  // namespace

RunRecorder::RunRecorder(const ProcessOptions& options, const std::string& process,
                         const wire::JobSpec& job, const checkpoint::Manifest& start)
    : directory_(OpenRun(options, job.config())),
      lock_(directory_),
      plan_(PlanOf(job)),
      parameters_(TotalSize(TensorsOf(job))),
      learning_rate_(LearningRateOf(job)),
      style_(options.progress),
      log_every_(job.config().log_every()),
      summary_{.config = job.config(), .history = EventLog::Read(directory_.events())},
      metrics_(directory_.metrics(), start.totals().row_step(), job.config()),
      monitor_(directory_),
      events_(directory_.events()),
      board_(directory_.tensorboard(), job, /*first=*/!options.resume),
      diagnostician_(job.config()) {
  const bool had_ended =
      remove(directory_.summary());  // readers take one to mean that the job has ended
  directory_.StartLog(process);
  if (!job.data_schema().empty())
    WriteFileAtomically(directory_.data_schema(), {job.data_schema()});
  if (const int shards = job.config().servers(); shards > 0) {
    summary_.shard_parameters.resize(shards);
    for (const Chunk& chunk : SplitIntoChunks(TensorsOf(job), shards)) {
      summary_.shard_parameters[chunk.shard] += static_cast<int64_t>(chunk.size);
    }
  }
  for (const wire::JobSpec::Tensor& tensor : job.tensors()) {
    if (tensor.factored()) summary_.factored.push_back(tensor.name());
  }
  Restore(start);
  if (options.resume) OnResumed(had_ended);
}

// A run whose record just breaks off has lost the process that kept it.
void RunRecorder::OnResumed(bool had_ended) {
  RemovePartialFiles(directory_.path());
  board_.GoBackTo(summary_.steps);
  const auto& events = summary_.history.latest;
  if (events.empty() ? had_ended : events.back().kind == "end") {
    return OnEvent("resume", "resuming from " + NameOfStart());
  }
  Log({"loss", summary_.config.mode() == "single" ? "the process died" : "ps 0 died"});
  OnEvent("recovery", "resuming from " + NameOfStart());
}

void RunRecorder::GoBackTo(const checkpoint::Manifest& start) {
  metrics_ = MetricsFile(directory_.metrics(), start.totals().row_step(), summary_.config);
  board_.GoBackTo(start.step());
  Restore(start);
  if (has_trained_) OnEvent("recovery", "going back to " + NameOfStart());
}

std::string RunRecorder::NameOfStart() const {
  const std::filesystem::path file = CheckpointFolder(directory_).PathOf(summary_.steps);
  if (!exists(file)) return "step 0, as there is no checkpoint yet";
  return fmt::format("step {}, in {}", summary_.steps,
                     file.lexically_relative(directory_.path()).string());
}

void RunRecorder::Restore(const checkpoint::Manifest& start) {
  const checkpoint::Totals& totals = last_ = start.totals();
  inspected_step_ = summary_.steps = start.step();
  summary_.examples = plan_.ExamplesBefore(start.step());
  summary_.train_seconds = totals.train_seconds();
  summary_.inspection_seconds = totals.inspection_seconds();
  summary_.staleness.assign(totals.staleness().begin(), totals.staleness().end());
  summary_.dropped = totals.dropped();
  summary_.damped = totals.damped();
  summary_.backup_slots = totals.backup_slots();
  summary_.updates = plan_.VersionAfter(start.step()) - totals.dropped();
  summary_.train_loss = totals.has_train_loss() ? std::optional(totals.train_loss()) : std::nullopt;
  summary_.train_penalty = totals.train_penalty();
  ShowTotals();
  row_score_ = FromWire(totals.since_row());
  row_steps_ = totals.has_since_row() ? start.step() - totals.row_step() : 0;
  row_seconds_ = totals.seconds_since_row();
  earlier_row_ = {};

  summary_.diagnoses.clear();
  std::set<std::string> kinds;
  for (const JobEvent& event : summary_.history.latest) {
    if (event.diagnosis && event.diagnosis->step < start.step() &&
        kinds.insert(event.diagnosis->kind).second) {
      summary_.diagnoses.push_back(*event.diagnosis);
    }
  }
  diagnostician_ = Diagnostician(summary_.config, summary_.diagnoses);
}

checkpoint::Totals RunRecorder::TotalsAt(int64_t step) const {
  checkpoint::Totals totals = last_;
  totals.set_train_seconds(summary_.train_seconds);
  totals.set_inspection_seconds(summary_.inspection_seconds);
  *totals.mutable_staleness() = {summary_.staleness.begin(), summary_.staleness.end()};
  totals.set_dropped(summary_.dropped);
  totals.set_damped(summary_.damped);
  totals.set_backup_slots(summary_.backup_slots);
  if (summary_.train_loss) totals.set_train_loss(*summary_.train_loss);
  if (summary_.train_penalty > 0) totals.set_train_penalty(summary_.train_penalty);
  totals.set_row_step(std::min(step, last_.row_step()));
  totals.clear_since_row();
  totals.clear_seconds_since_row();
  if (step == summary_.steps && row_steps_ > 0) {
    *totals.mutable_since_row() = ToWire(row_score_);
    totals.set_seconds_since_row(row_seconds_);
  } else if (step + 1 == summary_.steps && earlier_row_.steps > 0) {
    totals.set_row_step(step - earlier_row_.steps);
    *totals.mutable_since_row() = ToWire(earlier_row_.score);
    totals.set_seconds_since_row(earlier_row_.seconds);
  }
  return totals;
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
  summary_.config.set_threads(threads);
  WriteFileAtomically(directory_.config(), {JobFileText(summary_.config)});
  Say(DescribeJob(summary_.config, plan_, parameters_));
  if (!summary_.history.started_at) Log({"start", "training began"});
  clock_read_at_ = Now();
}

void RunRecorder::OnGradient(const GradientFate& fate) {
  summary_.damped += fate.damped ? 1 : 0;
  summary_.dropped += fate.dropped ? 1 : 0;
  if (fate.dropped) return;
  // It rests on the worker's word, and sets the histogram's length.
  const int64_t staleness = std::min(fate.staleness, kMostSlotsAhead);
  if (staleness >= std::ssize(summary_.staleness)) summary_.staleness.resize(staleness + 1);
  ++summary_.staleness[staleness];
}

bool RunRecorder::OnStep(const Score& score) {
  const double now = Now();
  const double seconds = now - std::exchange(clock_read_at_, now);
  summary_.train_seconds += seconds;
  summary_.examples += score.examples;
  summary_.updates = plan_.VersionAfter(++summary_.steps) - summary_.dropped;
  earlier_row_ = {row_score_, row_steps_, row_seconds_};
  row_score_ += score;
  row_seconds_ += seconds;
  ++row_steps_;
  diagnostician_.OnStep(summary_.steps, score);
  AnnounceDiagnoses();

  if (style_ == ProgressStyle::kBar && redraw_.Due()) {
    // The whole run's pace, as a steadier guess of the time left.
    Progress progress = ProgressSinceRow();
    progress.seconds_per_step = summary_.train_seconds / static_cast<double>(summary_.steps);
    ShowStatusLine(ProgressBar(progress, StatusLineWidth()));
  }
  const bool row_due = summary_.steps % log_every_ == 0 || summary_.steps == plan_.steps;
  if (row_due && !plan_.EvaluatesAfter(summary_.steps)) CloseRow();
  return summary_.steps == plan_.steps || plan_.EvaluatesAfter(summary_.steps);
}

bool RunRecorder::OnEvaluation(const Evaluation& scores) {
  std::vector<std::string> parts;
  for (const auto& [split, score] :
       {std::pair{"test", scores.test}, {"validation", scores.validation}}) {
    if (score.examples == 0) continue;
    if (!std::isfinite(score.loss_sum))
      throw Diverged(fmt::format("the {} loss", split), score.loss_sum, summary_.steps);
    parts.push_back(fmt::format("{0} accuracy {1:.2f}%, {0} loss {2:.4f}", split,
                                100 * score.accuracy(), score.mean_loss()));
    board_.AddEvaluation(summary_.steps, score, split);
  }
  if (scores.test.examples > 0) *last_.mutable_test() = ToWire(scores.test);
  if (scores.validation.examples > 0) OnValidation(scores.validation);
  last_.set_evaluated_step(summary_.steps);
  ShowTotals();
  if (row_steps_ > 0)
    CloseRow(scores);  // a resume may add an evaluation to a step that has its row
  Tell(fmt::format("After {}: {}", Counted(summary_.steps, "step"), fmt::join(parts, "; ")));
  if (summary_.stopped_early) {
    OnEvent(
        "early_stop",
        fmt::format("stopping early, as the validation loss has not fallen in the {} since step {}",
                    Counted(last_.evaluations_since_best(), "evaluation"), last_.best_step()));
  }
  diagnostician_.OnEvaluation(scores.test.examples > 0 ? scores.test : scores.validation);
  AnnounceDiagnoses();
  clock_read_at_ = Now();
  return summary_.steps < plan_.steps && !stops_early();
}

void RunRecorder::OnValidation(const Score& score) {
  *last_.mutable_validation() = ToWire(score);
  if (last_.has_best_step() &&
      score.mean_loss() >= last_.best_validation_loss() - summary_.config.min_improvement())
    return last_.set_evaluations_since_best(last_.evaluations_since_best() + 1);
  last_.set_best_validation_loss(score.mean_loss());
  last_.set_best_step(summary_.steps);
  last_.set_evaluations_since_best(0);
}

void RunRecorder::ShowTotals() {
  summary_.test = last_.has_test() ? std::optional(TestOf(FromWire(last_.test()))) : std::nullopt;
  summary_.validation =
      last_.has_validation() ? std::optional(TestOf(FromWire(last_.validation()))) : std::nullopt;
  summary_.best_step = last_.has_best_step() ? std::optional(last_.best_step()) : std::nullopt;
  const int patience = summary_.config.early_stopping();
  summary_.stopped_early = patience > 0 && last_.evaluations_since_best() >= patience &&
                           last_.evaluated_step() == summary_.steps && summary_.steps < plan_.steps;
}

void RunRecorder::OnInspection(const wire::Inspection& inspection) {
  summary_.inspection_seconds += inspection.seconds();
  // Several workers may look at one step, and in async mode a look may be overtaken.
  if (inspection.step() <= inspected_step_ || inspection.step() > plan_.steps) return;
  inspected_step_ = inspection.step();
  board_.AddInspection(inspection);
  diagnostician_.OnInspection(inspection);
  AnnounceDiagnoses();
}

void RunRecorder::OnSample(const ProcessId& id, const wire::Sample& sample) {
  monitor_.OnSample(id, sample);
  if (const std::string& device = sample.usage().device();
      !device.empty() && device != "cpu" && std::exchange(devices_[id.rank], device) != device) {
    Say(fmt::format("{} computes on {}", ProcessName(id.role, id.rank), Printable(device)));
  }
  if (sample.has_hardware()) summary_.hosts[PlainName(id.host)] = sample.hardware();
  // TensorBoard's axis is the step, so a second point at one step adds nothing.
  if (std::exchange(charted_at_[{id.role, id.rank}], summary_.steps) != summary_.steps) {
    if (sample.has_host()) board_.AddHost(summary_.steps, PlainName(id.host), sample.host());
    board_.AddProcess(summary_.steps, {id, sample.usage()});
  }
  board_.Flush();
}

void RunRecorder::Finish(const std::optional<Error>& error) {
  ShowStatusLine("");
  summary_.processes = monitor_.Records();
  summary_.gpus = monitor_.Gpus();
  summary_.error = error;
  // The summary is tried even if a lesser file has failed.
  const std::optional<Error> unwritten = ErrorFrom([&] {
    if (row_steps_ > 0) CloseRow();
    diagnostician_.OnEnd(error);
    AnnounceDiagnoses();
    Log({"end", error ? error->what() : "the job completed"});
    board_.Flush();
    if (summary_.config.trace()) monitor_.SaveTrace(summary_.history);
  });
  if (!error) summary_.error = unwritten;
  const std::optional<Error> no_summary =
      ErrorFrom([&] { WriteFileAtomically(directory_.summary(), {SummaryJson(summary_)}); });
  if (error) return;  // the first error is the one to tell
  if (unwritten || no_summary) throw Error(unwritten ? *unwritten : *no_summary);
  if (style_ == ProgressStyle::kLines) {
    Say(fmt::format("Average {:.1f} examples/sec", summary_.ExamplesPerSecond()));
  }
  PrintResult(SummaryText(summary_));
}

void RunRecorder::CloseRow(const Evaluation& scores) {
  const Progress progress = ProgressSinceRow();
  const double rate = learning_rate_.At(summary_.steps - 1);
  // A resume reopens a row that a halt cut short, and cannot take back its own first step's points.
  if (!summary_.error || IsDivergence(*summary_.error)) {
    board_.AddTraining(summary_.steps, row_score_, rate, progress.examples_per_sec);
  }
  summary_.train_penalty = row_score_.mean_penalty();
  row_score_ = {};
  row_steps_ = 0;
  row_seconds_ = 0;
  summary_.train_loss = progress.loss;
  last_.set_row_step(summary_.steps);
  metrics_.Append({summary_.steps, summary_.train_seconds, summary_.examples, progress.loss, scores,
                   rate, progress.examples_per_sec, progress.loss - summary_.train_penalty});
  if (style_ == ProgressStyle::kLines) {
    Say(Timestamp() + ": " + ProgressLine(progress));
  } else {
    LOG(INFO) << ProgressLine(progress);
  }
}

Progress RunRecorder::ProgressSinceRow() const {
  return {summary_.steps, plan_.steps, row_score_.mean_loss() + row_score_.mean_penalty(),
          static_cast<double>(row_score_.examples) / row_seconds_,
          row_seconds_ / static_cast<double>(row_steps_)};
}

void RunRecorder::Log(JobEvent event) {
  event.step = summary_.steps;
  event.train_seconds = summary_.train_seconds;
  event.epoch = monitor_.Epoch();
  summary_.history.Add(event);
  events_.Append(event);
}

void RunRecorder::Tell(const std::string& line) const {
  if (style_ == ProgressStyle::kNone) {
    LOG(INFO) << line;
  } else {
    Say(line);
  }
}

void RunRecorder::AnnounceDiagnoses() {
  while (summary_.diagnoses.size() < diagnostician_.found().size()) {
    const Diagnosis& diagnosis =
        summary_.diagnoses.emplace_back(diagnostician_.found()[summary_.diagnoses.size()]);
    Say("Diagnosis: " + diagnosis.Text());
    Log({.kind = "diagnosis", .text = diagnosis.Text(), .diagnosis = diagnosis});
  }
}

void PrintWhereResultsAre(const std::filesystem::path& run_dir) {
  PrintResult(fmt::format("Results in     {}\n", run_dir.string()));
}

void SummarizeAbandonedRun(const std::filesystem::path& run_dir, const Error& error) {
  const RunDirectory directory(run_dir);
  if (!exists(directory.metrics()) || exists(directory.summary())) return;
  Summary summary{.config = ReadJobFile(directory.config()),
                  .error = error,
                  .history = EventLog::Read(directory.events())};
  MetricsFile::Summarize(directory.metrics(), summary);
  WriteFileAtomically(directory.summary(), {SummaryJson(summary)});
}

}  // namespace gradwire
