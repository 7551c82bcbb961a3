#include "common/telemetry/run_recorder.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <sstream>
#include <utility>

#include <glog/logging.h>

#include "common/base/console.h"
#include "common/base/program.h"
#include "common/base/text.h"
#include "common/config/job_config.h"
#include "common/files/safetensors.h"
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

}  // namespace

RunRecorder::RunRecorder(const std::filesystem::path& run_dir, const std::string& process,
                         const wire::JobSpec& job, ProgressStyle style)
    : directory_(RunDirectory::Claim(run_dir, JobFileText(job.config()))),
      plan_(PlanOf(job)),
      tensors_(TensorsOf(job)),
      learning_rate_(LearningRateOf(job)),
      style_(style),
      log_every_(job.config().log_every()),
      summary_{.config = job.config(), .updates = 0},
      metrics_(directory_.metrics()),
      monitor_(directory_),
      events_(directory_.events()),
      board_(directory_.tensorboard(), job),
      diagnostician_(job.config()) {
  directory_.StartLog(process);
  AppendToMetrics(
      "step,time,examples,train_loss,test_loss,test_accuracy,learning_rate,examples_per_sec");
  if (const int shards = job.config().servers(); shards > 0) {
    summary_.shard_parameters.resize(shards);
    for (const Chunk& chunk : SplitIntoChunks(tensors_, shards)) {
      summary_.shard_parameters[chunk.shard] += static_cast<int64_t>(chunk.size);
    }
  }
}

void RunRecorder::OnTrainingStarts(int threads) {
  summary_.config.set_threads(threads);
  WriteFileAtomically(directory_.config(), {JobFileText(summary_.config)});
  Say(DescribeJob(summary_.config, plan_, TotalSize(tensors_)));
  Log("start", "training began");
  started_at_ = clock_read_at_ = Now();
}

void RunRecorder::OnGradient(int64_t staleness) {
  if (staleness >= std::ssize(summary_.staleness)) summary_.staleness.resize(staleness + 1);
  ++summary_.staleness[staleness];
}

bool RunRecorder::OnStep(const Score& score) {
  const double now = Now();
  const double seconds = now - std::exchange(clock_read_at_, now);
  summary_.train_seconds += seconds;
  summary_.examples += score.examples;
  summary_.updates = plan_.VersionAfter(++summary_.steps);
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
  if (row_due && !plan_.EvaluatesAfter(summary_.steps)) CloseRow(std::nullopt);
  return summary_.steps == plan_.NextCut(summary_.steps - 1);
}

bool RunRecorder::OnEvaluation(const Score& score) {
  if (!std::isfinite(score.loss_sum)) {
    throw Diverged("the test loss", score.loss_sum, summary_.steps);
  }
  summary_.test = {score.mean_loss(), score.accuracy(), score.examples};
  CloseRow(score);
  const std::string line =
      fmt::format("After {}: test accuracy {:.2f}%, test loss {:.4f}",
                  Counted(summary_.steps, "step"), 100 * score.accuracy(), score.mean_loss());
  if (style_ == ProgressStyle::kNone) {
    LOG(INFO) << line;
  } else {
    Say(line);
  }
  board_.AddEvaluation(summary_.steps, score);
  diagnostician_.OnEvaluation(score);
  AnnounceDiagnoses();
  clock_read_at_ = Now();
  return summary_.steps < plan_.steps;
}

void RunRecorder::OnInspection(const wire::Inspection& inspection) {
  summary_.inspection_seconds += inspection.seconds();
  // Several workers may look at one step, and in async mode a look may be overtaken.
  if (inspection.step() <= inspected_step_) return;
  inspected_step_ = inspection.step();
  board_.AddInspection(inspection);
  diagnostician_.OnInspection(inspection);
  AnnounceDiagnoses();
}

void RunRecorder::OnSample(const ProcessId& id, const wire::Sample& sample) {
  monitor_.OnSample(id, sample);
  if (sample.has_hardware()) summary_.hosts[PlainName(id.host)] = sample.hardware();
  // TensorBoard's axis is the step, so a second point at one step adds nothing.
  if (std::exchange(charted_at_[{id.role, id.rank}], summary_.steps) != summary_.steps) {
    if (sample.has_host()) board_.AddHost(summary_.steps, PlainName(id.host), sample.host());
    board_.AddProcess(summary_.steps, {id, sample.usage()});
  }
  board_.Flush();
}

void RunRecorder::SaveModel(std::span<const float> weights) {
  const auto bad = std::find_if_not(weights.begin(), weights.end(),
                                    [](float weight) { return std::isfinite(weight); });
  if (bad != weights.end()) throw Diverged("a weight", *bad, summary_.steps);
  WriteSafetensors(directory_.model(), tensors_, weights);
}

void RunRecorder::Finish(const std::optional<Error>& error) {
  ShowStatusLine("");
  summary_.processes = monitor_.Records();
  summary_.error = error;
  // The summary is tried even if a lesser file has failed.
  const std::optional<Error> unwritten = ErrorFrom([&] {
    if (row_steps_ > 0) CloseRow(std::nullopt);
    diagnostician_.OnEnd(error);
    AnnounceDiagnoses();
    Log("end", error ? error->what() : "the job completed");
    board_.Flush();
    if (summary_.config.trace()) monitor_.SaveTrace(started_at_);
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

void RunRecorder::CloseRow(const std::optional<Score>& test) {
  const Progress progress = ProgressSinceRow();
  const double rate = learning_rate_.At(summary_.steps - 1);
  board_.AddTraining(summary_.steps, row_score_, rate, progress.examples_per_sec);
  row_score_ = {};
  row_steps_ = 0;
  row_seconds_ = 0;
  summary_.train_loss = progress.loss;
  AppendToMetrics(
      fmt::format("{},{:.6f},{},{:.7g},{},{:.6g},{:.1f}", summary_.steps, summary_.train_seconds,
                  summary_.examples, progress.loss,
                  test ? fmt::format("{:.7g},{:.7g}", test->mean_loss(), test->accuracy()) : ",",
                  rate, progress.examples_per_sec));
  if (style_ == ProgressStyle::kLines) {
    Say(Timestamp() + ": " + ProgressLine(progress));
  } else {
    LOG(INFO) << ProgressLine(progress);
  }
}

void RunRecorder::AppendToMetrics(const std::string& line) {
  if (!(metrics_ << line << std::endl)) throw RunFileError(directory_.metrics(), errno);
}

Progress RunRecorder::ProgressSinceRow() const {
  return {summary_.steps, plan_.steps, row_score_.mean_loss(),
          static_cast<double>(row_score_.examples) / row_seconds_,
          row_seconds_ / static_cast<double>(row_steps_)};
}

void RunRecorder::Log(const std::string& kind, const std::string& text,
                      const Diagnosis* diagnosis) {
  events_.Append({kind, text, summary_.steps, summary_.train_seconds, monitor_.Epoch()}, diagnosis);
}

void RunRecorder::AnnounceDiagnoses() {
  while (summary_.diagnoses.size() < diagnostician_.found().size()) {
    const Diagnosis& diagnosis =
        summary_.diagnoses.emplace_back(diagnostician_.found()[summary_.diagnoses.size()]);
    Say("Diagnosis: " + diagnosis.Text());
    Log("diagnosis", diagnosis.Text(), &diagnosis);
  }
}

void PrintWhereResultsAre(const std::filesystem::path& run_dir) {
  PrintResult(fmt::format("Results in     {}\n", run_dir.string()));
}

void SummarizeAbandonedRun(const std::filesystem::path& run_dir, const Error& error) {
  const RunDirectory directory(run_dir);
  std::ifstream metrics(directory.metrics());
  if (!metrics || exists(directory.summary())) return;
  Summary summary{.config = ReadJobFile(directory.config()), .error = error};
  for (std::string row; std::getline(metrics, row);) {
    const bool evaluated = row.find(",,") == std::string::npos;
    std::replace(row.begin(), row.end(), ',', ' ');
    std::istringstream cells(row);
    double loss = 0;
    double accuracy = 0;
    if (cells >> summary.steps >> summary.train_seconds >> summary.examples >> loss) {
      summary.train_loss = loss;
    }
    if (evaluated && cells >> loss >> accuracy) summary.test = {loss, accuracy};
  }
  WriteFileAtomically(directory.summary(), {SummaryJson(summary)});
}

}  // namespace gradwire
