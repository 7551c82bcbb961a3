#include "common/config/job_config.h"

#include <cctype>
#include <cmath>
#include <vector>

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/config/command_line.h"
#include "common/files/whole_file.h"

namespace gradwire {
namespace {

struct FirstParseError : google::protobuf::io::ErrorCollector {
  void AddError(int at_line, google::protobuf::io::ColumnNumber /*column*/,
                const std::string& message) override {
    if (!cause.empty()) return;
    line = at_line + 1;
    cause = message;
  }

  int line = 0;
  std::string cause;
};

// Protobuf's complaint as "cause; fix".
std::string ExplainParseError(std::string cause) {
  constexpr std::string_view kUnknown = "has no field named \"";
  if (const size_t at = cause.find(kUnknown); at != std::string::npos) {
    const size_t first = at + kUnknown.size();
    const std::string name = cause.substr(first, cause.find('"', first) - first);
    std::vector<std::string> names(JobConfig::descriptor()->field_count());
    for (int i = 0; i < std::ssize(names); ++i)
      names[i] = JobConfig::descriptor()->field(i)->name();
    const std::string closest = ClosestWord(name, names);
    return fmt::format("there is no setting '{}'; {}", Printable(name),
                       closest.empty() ? "the settings are the job flags of --help"
                                       : fmt::format("did you mean {}?", closest));
  }
  if (cause.ends_with('.')) cause.pop_back();
  if (!cause.empty()) cause[0] = static_cast<char>(std::tolower(cause[0]));
  return Printable(cause) + "; write each setting once, as in batch_size: 100 or mode: \"sync\"";
}

void RequireShare(const std::string& flag, double value) {
  if (value >= 0 && value < 1) return;
  throw InputError("--{} is {}; it must be at least 0 and less than 1", flag, value);
}

}  // namespace

void CheckJob(const JobConfig& job) {
  constexpr double kMostSteps = 1e12;
  const auto range = [](const char* flag, bool given, auto value, double least, double most) {
    if (given) RequireInRange(flag, static_cast<double>(value), least, most);
  };
  range("classes", job.has_classes(), job.classes(), 2, 100'000);
  range("image_size", job.has_image_size(), job.image_size(), 1, 1024);
  range("workers", job.has_workers(), job.workers(), 1, kMaxWorkers);
  range("servers", job.has_servers(), job.servers(), 1, kMaxServers);
  range("slots", job.has_slots(), job.slots(), 1, 4096);
  range("batch_size", job.has_batch_size(), job.batch_size(), 1, 1'000'000);
  range("steps", job.length_case() == JobConfig::kSteps, job.steps(), 1, kMostSteps);
  range("epochs", job.length_case() == JobConfig::kEpochs, job.epochs(), 1, 1'000'000);
  range("weight_decay", job.has_weight_decay(), job.weight_decay(), 0, 1e6);
  range("eval_every", job.has_eval_every(), job.eval_every(), 0, kMostSteps);
  range("eval_examples", job.has_eval_examples(), job.eval_examples(), 0, kMostSteps);
  range("log_every", job.has_log_every(), job.log_every(), 1, kMostSteps);
  range("threads", job.has_threads(), job.threads(), 1, kMaxThreads);
  range("worker_timeout", job.has_worker_timeout(), job.worker_timeout(), 1, 86'400);
  range("stall_timeout", job.has_stall_timeout(), job.stall_timeout(), 1, 86'400);
  if (job.has_lr() && !(job.lr() > 0 && std::isfinite(static_cast<float>(job.lr())))) {
    throw InputError("--lr is {}; it must be a finite number above 0, such as 0.01", job.lr());
  }
  RequireShare("momentum", job.momentum());
  RequireShare("dropout", job.dropout());

  if (job.has_mode()) RequireOneOf("mode", job.mode(), {"single", "sync", "async"});
  if (job.has_lr_schedule()) RequireOneOf("lr_schedule", job.lr_schedule(), {"fixed", "cosine"});
  if (job.has_device()) RequireOneOf("device", job.device(), {"cpu"});
  if (job.has_transport()) RequireOneOf("transport", job.transport(), {"auto", "tcp"});
}

JobConfig ReadJobFile(const std::filesystem::path& path) {
  constexpr size_t kMostBytes = 1 << 20;
  const std::string text = ReadTextFile(path, "config file", kMostBytes);
  FirstParseError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  JobConfig job;
  if (!parser.ParseFromString(text, &job)) {
    throw InputError("{}, line {}: {}", path.string(), error.line, ExplainParseError(error.cause));
  }
  if (job.ByteSizeLong() == 0) {
    throw InputError("{} holds no settings; add some, as in batch_size: 100", path.string());
  }
  return job;
}

std::string JobFileText(const JobConfig& job) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  printer.PrintToString(job, &text);
  return text;
}

}  // namespace gradwire
