#include "common/config/job_config.h"

#include <cmath>

#include <google/protobuf/text_format.h>

#include "common/base/error.h"
#include "common/config/command_line.h"
#include "common/config/config_file.h"
#include "common/config/slow_worker.h"

namespace gradwire {
namespace {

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
  range("histogram_every", job.has_histogram_every(), job.histogram_every(), 0, kMostSteps);
  range("threads", job.has_threads(), job.threads(), 1, kMaxThreads);
  range("worker_timeout", job.has_worker_timeout(), job.worker_timeout(), 1, 86'400);
  range("stall_timeout", job.has_stall_timeout(), job.stall_timeout(), 1, 86'400);
  if (job.has_lr() && !(job.lr() > 0 && std::isfinite(static_cast<float>(job.lr())))) {
    throw InputError("--lr is {}; it must be a finite number above 0, such as 0.01", job.lr());
  }
  SlowdownOf(job, 0);
  RequireShare("momentum", job.momentum());
  RequireShare("dropout", job.dropout());

  if (job.has_mode()) RequireOneOf("mode", job.mode(), {"single", "sync", "async"});
  if (job.has_lr_schedule()) RequireOneOf("lr_schedule", job.lr_schedule(), {"fixed", "cosine"});
  if (job.has_device()) RequireOneOf("device", job.device(), {"cpu"});
  if (job.has_transport()) RequireOneOf("transport", job.transport(), {"auto", "tcp"});
}

JobConfig ReadJobFile(const std::filesystem::path& path) {
  JobConfig job;
  ReadConfigFile(path, job);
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
