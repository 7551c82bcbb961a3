#include "cli/launch/program_recorder.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/base/console.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/config/job_config.h"
#include "common/files/whole_file.h"
#include "common/telemetry/progress.h"

namespace gradwire {
namespace {

// The tags of `gradwire train`, so that both kinds of run share TensorBoard's charts.
std::string TagOf(std::string name) {
  if (name == "learning_rate" || name == "examples_per_sec") return "train/" + name;
  for (const std::string_view split : {"train_", "test_", "validation_"}) {
    if (name.starts_with(split)) name[split.size() - 1] = '/';
  }
  return name;
}

}  // namespace

ProgramRecorder::ProgramRecorder(const ProgramJob& job, const ProgramHosts& hosts)
    : job_(job),
      hosts_(hosts),
      directory_(RunDirectory::Claim(job.options.run_dir, JobFileText(job.flags))),
      lock_(directory_),
      metrics_(directory_.metrics(), int64_t{job.flags.batch_size()} * job.workers),
      records_(directory_, Board(directory_.tensorboard()), /*metrics=*/nullptr),
      summary_{.config = job.flags},
      processes_(job.workers + job.servers) {
  const Json program = {
      {"command", job.command},
      {"config", Json::parse(job.config_json)},
      {"framework", job.framework.has_name() ? Json(job.framework.name()) : Json()},
      {"workers", job.workers},
      {"servers", job.servers}};
  WriteFileAtomically(directory_.path() / "program.json", {JsonText(program, 2), "\n"});
  for (int host = 0; host < hosts.size(); ++host) {
    const agent::Facts& facts = hosts[host].facts();
    wire::Hardware& hardware = summary_.hosts[PlainName(hosts.NameOf(host))];
    hardware.set_processor(facts.processor());
    hardware.set_cores(facts.cores());
    hardware.set_memory_bytes(facts.memory_bytes());
    hardware.set_system(facts.system());
  }
  metrics_.Flush(records_);
  records_.Log({"start", "the ranks were started"});
}

ProcessId ProgramRecorder::IdOf(int id) const {
  const bool server = job_.IsServer(id);
  return {server ? wire::PS : wire::WORKER, server ? id - job_.workers : id,
          hosts_.NameOf(hosts_.HostOf(id))};
}

void ProgramRecorder::OnAllConnected() {
  if (!metrics_.StepAfter(-1)) began_ = Now();
}

void ProgramRecorder::OnLog(int rank, int64_t step, const ProgramMetrics::Values& values) {
  processes_[rank].logged_step = std::max(step, processes_[rank].logged_step.value_or(0));
  for (const auto& [name, value] : values) {
    if (metrics_.Add(step, Now() - began_, name, value) || std::exchange(out_of_columns_, true))
      continue;
    Say(fmt::format("Leaving out '{}' and any further names, as the limit is {}", Printable(name),
                    ProgramMetrics::kMostColumns));
  }
}

void ProgramRecorder::OnNews(const agent::News& news) {
  bool host_due = news.has_host();
  for (const agent::News::Item& item : news.items()) {
    if (!item.has_usage() && !item.has_exit()) continue;
    Process& process = processes_[item.id()];
    wire::Usage& usage = process.usage;
    if (item.has_usage()) usage.set_rss_mb(item.usage().rss_mb());
    if (item.has_exit()) process.logged_step.reset();
    usage.set_peak_rss_mb(
        std::max({usage.peak_rss_mb(), usage.rss_mb(), item.exit().peak_rss_mb()}));
    usage.set_cpu_seconds(
        std::max({usage.cpu_seconds(), item.usage().cpu_seconds(), item.exit().cpu_seconds()}));
    usage.set_bytes_sent(process.client.value_or(ClientUsage()).bytes_sent);
    usage.set_bytes_received(process.client.value_or(ClientUsage()).bytes_received);
    wire::Sample sample;
    sample.set_clock(news.clock());
    *sample.mutable_usage() = usage;
    if (std::exchange(host_due, false)) *sample.mutable_host() = news.host();
    records_.OnSample(metrics_.step(), IdOf(item.id()), std::move(sample));
  }
}

void ProgramRecorder::Poll() {
  if (!flushes_.Due()) return;
  metrics_.Flush(records_);
  records_.ReportFailures(metrics_.step(), Now() - began_);
  // A point cannot be taken back, so it waits until every rank that logs has gone past it.
  int64_t open_step = metrics_.step();
  for (const Process& process : processes_)
    open_step = std::min(open_step, process.logged_step.value_or(open_step));
  ChartUpTo(open_step - 1);
  ShowProgress();
}

void ProgramRecorder::ChartUpTo(int64_t step) {
  for (auto next = metrics_.StepAfter(charted_step_); next && *next <= step;
       next = metrics_.StepAfter(*next)) {
    charted_step_ = *next;
    for (const auto& [name, value] : metrics_.At(*next))
      records_.Post(*next, record::Value{TagOf(name), value});
  }
}

void ProgramRecorder::ShowProgress() {
  const ProgressStyle style = job_.options.progress;
  if (style == ProgressStyle::kNone || !metrics_.StepAfter(-1)) return;
  std::string line = fmt::format("step {}", metrics_.step());
  for (const auto& [name, value] : metrics_.Last())
    line += fmt::format(", {} = {:.4g}", name, value);
  if (style == ProgressStyle::kBar) {
    ShowStatusLine(Printable(line, 1000).substr(0, StatusLineWidth()));
  } else if (shown_step_ != metrics_.step() && progress_lines_.Due()) {
    shown_step_ = metrics_.step();
    Say(Timestamp() + ": " + Printable(line));
  }
}

std::string ProgramRecorder::FinalJson() const {
  Json json = Json::parse(SummaryJson(summary_));
  for (const char* unknown : {"examples", "examples_per_sec", "staleness", "bottleneck",
                              "bottleneck_evidence", "bottleneck_advice"})
    json[unknown] = nullptr;
  const Json config = Json::parse(job_.config_json);
  for (const char* key : {"model", "mode", "batch_size"}) json[key] = config.value(key, Json());
  json["slots"] = job_.workers;
  json["command"] = job_.command;
  Json metrics = Json::object();
  for (const auto& [name, value] : metrics_.Last()) metrics[name] = value;
  for (const char* key :
       {"train_loss", "test_loss", "test_accuracy", "validation_loss", "validation_accuracy"})
    json[key] = metrics.value(key, Json());
  if (metrics.contains("train_loss")) metrics["loss"] = json["train_loss"];

  const Json logged = metrics.value("examples", Json());
  const double examples =
      metrics_.ExamplesAt(summary_.steps).value_or(logged.is_number() ? logged.get<double>() : 0);
  if (examples > 0 && examples < 1e18) {
    json["examples"] = std::llround(examples);
    json["examples_per_sec"] = examples / summary_.train_seconds;
  }
  if (metrics.contains("examples_per_sec")) json["examples_per_sec"] = metrics["examples_per_sec"];
  json["metrics"] = metrics;
  for (Json& process : json["processes"]) {
    process["busiest_thread"] = nullptr;
    if (process["role"] != "worker") continue;
    process.erase("busiest_thread");
    const std::optional<ClientUsage>& client = processes_[process["rank"].get<int>()].client;
    process["wait_seconds"] = client ? Json(client->wait_seconds) : Json();
  }
  return JsonText(json, 2) + "\n";
}

void ProgramRecorder::Finish(const std::optional<Error>& error) {
  ShowStatusLine("");
  metrics_.Flush(records_);
  ChartUpTo(metrics_.step());
  records_.End(metrics_.step(), Now() - began_, error);
  summary_.error = error;
  summary_.history = records_.history();
  summary_.processes = records_.monitor().Records();
  summary_.gpus = records_.monitor().gpus();
  summary_.steps = metrics_.step();
  summary_.train_seconds = metrics_.seconds();
  for (const Process& process : processes_) {
    if (!process.client || metrics_.step() > 0) continue;
    summary_.steps = std::max(summary_.steps, process.client->steps);
    summary_.train_seconds = std::max(summary_.train_seconds, process.client->seconds);
  }
  if (summary_.train_seconds == 0) summary_.train_seconds = Now() - began_;
  records_.Close(FinalJson());
  if (error) return;

  std::string text =
      fmt::format("Ran            {}{} in {}\n", Counted(job_.workers, "rank"),
                  summary_.steps > 0 ? " for " + Counted(summary_.steps, "step") : "",
                  DurationText(summary_.train_seconds));
  for (const auto& [name, value] : metrics_.Last())
    text += fmt::format("{:<14} {:.6g}\n", Printable(name), value);
  PrintJobResult(text);
}

}  // namespace gradwire
