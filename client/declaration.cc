#include "client/declaration.h"

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/config/command_line.h"
#include "common/config/config_file.h"
#include "common/config/job_config.h"
#include "common/config/optimizer_flags.h"
#include "common/wire/conversions.h"
#include "common/wire/table.h"
#include "ps/optimizers/settings.h"

namespace gradwire {
namespace {

size_t SizeOf(const Tensor& tensor) { return TensorSpec{.shape = tensor.shape}.size(); }

// The ranks send the rate with their gradients, so the servers need no schedule.
void ClearRate(JobConfig& settings) {
  for (const char* flag : {"lr", "lr_schedule", "warmup_steps", "steps"})
    ClearSetting(settings, flag);
  for (const char* flag : kScheduleFlags) ClearSetting(settings, flag);
}

void RefuseOtherSettings(JobConfig settings) {
  ClearRate(settings);
  for (const char* flag : kOptimizerFlags) ClearSetting(settings, flag);
  for (const char* flag :
       {"mode", "staleness", "max_staleness", "damp_stale", "optimizer", "weight_decay"})
    ClearSetting(settings, flag);
  std::vector<const google::protobuf::FieldDescriptor*> left;
  JobConfig::GetReflection()->ListFields(settings, &left);
  if (!left.empty())
    throw InputError("a table takes no {}; leave it out of its settings", left[0]->name());
}

wire::JobSpec SpecOf(const std::vector<Tensor>& tensors, const JobConfig& settings,
                     const Surroundings& here) {
  wire::JobSpec spec;
  JobConfig& config = *spec.mutable_config() = settings;
  config.set_model(kUsersProgram);
  config.set_workers(here.size);
  config.set_slots(here.size);
  config.set_servers(std::max(1, static_cast<int>(here.shards.size())));
  config.set_batch_size(1);
  config.set_steps(kStepsOfATable);
  config.set_transport(here.transport);
  spec.mutable_train()->set_examples(here.size);
  for (const Tensor& tensor : tensors) {
    wire::JobSpec::Tensor& described = *spec.add_tensors();
    described.set_name(Printable(tensor.name));
    described.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  }
  CheckTable(spec, here.size, config.servers());
  for (int i = 0; i < spec.tensors_size(); ++i) {
    if (tensors[i].initial.empty() || tensors[i].initial.size() == SizeOf(tensors[i])) continue;
    throw InputError("tensor {} has {} initial values; give it all or none",
                     DescribeTensor(spec.tensors(i)), tensors[i].initial.size());
  }
  return spec;
}

}  // namespace

Declaration DeclarationOf(const std::vector<Tensor>& tensors, const std::string& text,
                          const Surroundings& here) {
  JobConfig settings;
  ParseConfigText(text, "the table's settings", settings);
  LowerCaseOfChoices(settings);
  RefuseOtherSettings(settings);
  if (!settings.has_mode()) settings.set_mode("sync");
  RequireOneOf("mode", settings.mode(), {"sync", "async", "ssp"});
  settings.set_staleness(settings.mode() != "ssp"   ? 0
                         : settings.has_staleness() ? settings.staleness()
                                                    : 3);
  if (!settings.has_lr()) settings.set_lr(DefaultRateOf(settings));
  CheckJob(settings);
  FillInOptimizer(settings);
  if (settings.has_lr_schedule() && settings.lr_schedule() != "fixed" && !settings.has_steps())
    throw InputError("a table's schedule needs its length; add steps to its settings");

  // Its steps are one epoch.
  wire::JobSpec schedule;
  *schedule.mutable_config() = settings;
  schedule.mutable_config()->set_batch_size(1);
  schedule.mutable_config()->set_slots(1);
  schedule.mutable_config()->set_steps(settings.has_steps() ? settings.steps() : kStepsOfATable);
  schedule.mutable_train()->set_examples(schedule.config().steps());
  ClearRate(settings);
  settings.set_lr(1);
  return {SpecOf(tensors, settings, here), LearningRateOf(schedule),
          settings.mode() == "sync" ? 1 / static_cast<float>(here.size) : 1};
}

Declaration ReductionOf(const std::vector<Tensor>& tensors, bool average,
                        const Surroundings& here) {
  JobConfig settings;
  settings.set_mode("sync");
  settings.set_optimizer(kReduction);
  settings.set_lr(average ? 1.0 / here.size : 1);
  return {SpecOf(tensors, settings, here), {.initial = settings.lr()}};
}

void CopyInitialValues(const std::vector<Tensor>& tensors, std::span<float> values) {
  for (const Tensor& tensor : tensors) {
    std::ranges::copy(tensor.initial, values.begin());
    values = values.subspan(SizeOf(tensor));
  }
}

}  // namespace gradwire
