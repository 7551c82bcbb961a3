#include "common/config/job_config.h"

#include <cmath>

#include <google/protobuf/text_format.h>

#include <algorithm>
#include "common/base/error.h"
#include "common/base/text.h"
#include "common/config/command_line.h"
#include "common/config/config_file.h"
#include "common/config/slow_worker.h"
#include "common/files/whole_file.h"

namespace gradwire {
namespace {

void RequireShare(const std::string& flag, double value) {
  if (value >= 0 && value < 1) return;
  throw InputError("--{} is {}; it must be at least 0 and less than 1", flag, value);
}

void RequireNoMore(const char* flag, int value, const char* bound_flag, int bound) {
  if (value <= bound || bound == 0) return;
  throw InputError("--{} is {}, which is more than --{}, {}; change one of them", flag, value,
                   bound_flag, bound);
}

}  // namespace

int AllowedWorkers(const JobConfig& job, int workers) {
  return std::max(job.min_workers(),
                  std::min(workers, job.has_max_workers() ? job.max_workers() : workers));
}

std::vector<std::string> DevicesOf(const JobConfig& job) {
  if (!job.has_device()) return {"cpu"};
  std::vector<std::string> devices(1);
  for (const char letter : job.device()) {
    if (letter == ':') {
      devices.emplace_back();
    } else {
      devices.back() += letter;
    }
  }
  return devices;
}

std::string DeviceOfWorker(const JobConfig& job, int rank) {
  const std::vector<std::string> devices = DevicesOf(job);
  return devices[rank % devices.size()];
}

bool UsesDevice(const JobConfig& job, const std::string& device) {
  return std::ranges::count(DevicesOf(job), device) > 0;
}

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
  range("rejoin_timeout", job.has_rejoin_timeout(), job.rejoin_timeout(), 1, 86'400);
  range("min_workers", job.has_min_workers(), job.min_workers(), 1, kMaxWorkers);
  range("max_workers", job.has_max_workers(), job.max_workers(), 1, kMaxWorkers);
  range("backup_workers", job.has_backup_workers(), job.backup_workers(), 0, kMaxWorkers);
  range("staleness", job.has_staleness(), job.staleness(), 0, 1'000'000);
  range("max_staleness", job.has_max_staleness(), job.max_staleness(), 0, kMostSteps);
  range("checkpoint_every", job.has_checkpoint_every(), job.checkpoint_every(), 0, kMostSteps);
  range("checkpoint_seconds", job.has_checkpoint_seconds(), job.checkpoint_seconds(), 0.01, 1e6);
  range("keep_checkpoints", job.has_keep_checkpoints(), job.keep_checkpoints(), 1, 1'000'000);
  RequireNoMore("min_workers", job.min_workers(), "max_workers", job.max_workers());
  RequireNoMore("min_workers", job.min_workers(), "workers", job.workers());
  RequireNoMore("workers", job.workers(), "max_workers", job.max_workers());
  if (job.has_lr() && !(job.lr() > 0 && std::isfinite(static_cast<float>(job.lr())))) {
    throw InputError("--lr is {}; it must be a finite number above 0, such as 0.01", job.lr());
  }
  SlowdownOf(job, 0);
  RequireShare("momentum", job.momentum());
  RequireShare("dropout", job.dropout());

  if (job.has_mode()) RequireOneOf("mode", job.mode(), {"single", "sync", "async", "ssp"});
  for (const std::string& device : DevicesOf(job)) RequireOneOf("device", device, kDevices);
  if (job.has_transport()) RequireOneOf("transport", job.transport(), {"auto", "tcp"});
  RequireOneOf("factors", job.factors(), {"auto", "on", "off"});
  RequireOneOf("compress", job.compress(), {"none", "bf16", "topk"});
  range("topk", job.has_topk(), job.topk(), 1e-6, 0.5);

  range("test_share", job.has_test_share(), job.test_share(), 0, 0.9);
  range("validation_share", job.has_validation_share(), job.validation_share(), 0, 0.9);
  if (job.test_share() + job.validation_share() >= 1)
    throw InputError("--test_share and --validation_share leave nothing to train on; lower them");
  if (job.has_feature_scaling())
    RequireOneOf("feature_scaling", job.feature_scaling(), {"standard", "none", "pixels"});
  if (job.has_channel_order()) RequireOneOf("channel_order", job.channel_order(), {"bgr", "rgb"});
  if (job.has_value_type()) {
    RequireOneOf("value_type", job.value_type(),
                 {"uint8", "uint16", "int32", "int64", "float32", "float64"});
  }
  range("crop", job.has_crop(), job.crop(), 0, 1024);
  range("crop_padding", job.has_crop_padding(), job.crop_padding(), 0, 1024);
  range("brightness", job.has_brightness(), job.brightness(), 0, 1000);
  range("contrast", job.has_contrast(), job.contrast(), 0, 1);
  range("early_stopping", job.has_early_stopping(), job.early_stopping(), 0, 1'000'000);
  range("min_improvement", job.has_min_improvement(), job.min_improvement(), 0, 1e6);
}

void LowerCaseOfChoices(JobConfig& job) {
  for (const char* choice : {"mode", "optimizer", "lr_schedule", "device", "transport", "factors",
                             "compress", "feature_scaling", "channel_order", "value_type"}) {
    const auto* field = JobConfig::descriptor()->FindFieldByName(choice);
    const auto& access = *JobConfig::GetReflection();
    if (access.HasField(job, field))
      access.SetString(&job, field, Lowercase(access.GetString(job, field)));
  }
}

JobConfig ReadJobFile(const std::filesystem::path& path) {
  JobConfig job;
  ReadConfigFile(path, job);
  LowerCaseOfChoices(job);
  return job;
}

JobConfig ReadJobOfRun(const std::filesystem::path& path) {
  JobConfig job;
  ParseConfigText(ReadWholeFile(path, "config file", 16 << 20), path.string(), job);
  LowerCaseOfChoices(job);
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
