#include "setup/workload.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include <google/protobuf/text_format.h>

#include "common/base/console.h"
#include "common/base/host.h"
#include "common/base/text.h"
#include "common/checkpoint/resume.h"
#include "common/config/job_config.h"
#include "common/files/run_directory.h"
#include "common/job/factor_choice.h"
#include "common/job/limits.h"
#include "common/wire/conversions.h"
#include "data/open_data.h"
#include "ps/optimizers/optimizer.h"
#include "ps/optimizers/restraints.h"
#include "setup/job_data.h"
#include "setup/job_model.h"

namespace gradwire {
namespace {

DataSplits OpenJobData(const JobConfig& job, const LocalFiles& local) {
  return OpenData(DataRequestOf(job, ModelFileOf(job), local));
}

Workload FitModelAndData(const JobConfig& job, const DataSplits& data) {
  const ModelFile file = ModelFileOf(job);
  const ImageShape loaded = LoadedShape(job, file, data.train->shape());
  Workload workload{.train = AsModelInput(data.train, job, loaded),
                    .test = AsModelInput(data.test, job, loaded),
                    .validation = AsModelInput(data.validation, job, loaded)};
  workload.model = BuildModel(job, file, workload.train->shape());
  return workload;
}

wire::JobSpec::Split DescribeSplit(const Dataset* data) {
  wire::JobSpec::Split split;
  if (data == nullptr) return split;
  split.set_examples(data->size());
  split.set_fingerprint(data->fingerprint());
  return split;
}

void ResolveClasses(JobConfig& job, const DataSplits& data) {
  const int found = std::max({2, data.train->classes(), data.test ? data.test->classes() : 0});
  if (!job.has_classes()) job.set_classes(found);
  if (job.classes() < found && ModelFileOf(job).Classes() == job.classes()) {
    throw ModelFileOf(job).InLastLayer(
        fmt::format("there are {} outputs, but the data has {} classes; leave outputs out",
                    job.classes(), found));
  }
  if (job.classes() < found) {
    throw InputError("--classes is {}, but the data has labels up to {}; raise it or leave it out",
                     job.classes(), found - 1);
  }
}

// Other processes, and a later --config, may start in another folder.
void MakePathsAbsolute(JobConfig& job) {
  using std::filesystem::absolute;
  if (!IsBuiltInData(job.data())) job.set_data(absolute(job.data()));
  if (!job.test_data().empty()) job.set_test_data(absolute(job.test_data()));
  if (!job.init_weights().empty()) job.set_init_weights(absolute(job.init_weights()));
  if (std::error_code unreadable; std::filesystem::is_directory(job.init_weights(), unreadable))
    job.set_init_weights(RunDirectory(job.init_weights()).model());
}

wire::JobSpec DescribeJob(const JobConfig& config, const DataSplits& data) {
  wire::JobSpec job;
  *job.mutable_config() = config;
  *job.mutable_train() = DescribeSplit(data.train.get());
  *job.mutable_test() = DescribeSplit(data.test.get());
  if (data.validation) *job.mutable_validation() = DescribeSplit(data.validation.get());
  google::protobuf::TextFormat::Printer printer;
  printer.SetUseUtf8StringEscaping(true);
  DataSchema schema = data.schema;
  schema.set_trained_on(data.train->fingerprint());
  printer.PrintToString(schema, job.mutable_data_schema());
  return job;
}

bool IsFactored(const TensorSpec& tensor, const JobConfig& job) {
  if (tensor.shape.size() != 2 || job.factors() == "off")
    return false;  // only dense weights have two
  if (ClipsGradients(job)) return false;
  if (job.mode() == "single" && DeviceOfWorker(job, 0) != "cpu") return false;  // nothing leaves it
  const FactorCase layer{tensor.shape[0], tensor.shape[1], job.slots(), job.batch_size(),
                         !UsesDevice(job, "cpu")};
  return FactorsFit(layer) && (job.factors() == "on" || FactorsPay(layer));
}

void DescribeModel(const ModelSpec& model, wire::JobSpec& job) {
  for (const TensorSpec& tensor : TensorsOf(model)) {
    wire::JobSpec::Tensor& described = *job.add_tensors();
    described.set_name(tensor.name);
    described.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
    described.set_factored(IsFactored(tensor, job.config()));
    if (tensor.rate_factor != 1) described.set_rate_factor(tensor.rate_factor);
    if (tensor.decay_factor != 1) described.set_decay_factor(tensor.decay_factor);
    described.set_statistic(tensor.statistic);
  }
  std::vector<LayerOutline> layers = OutlineOf(model);
  layers.insert(layers.begin(), {"input", "Input", model.input});
  for (const auto& [name, kind, output, tensors] : layers) {
    wire::JobSpec::Layer& described = *job.add_layers();
    described.set_name(name);
    described.set_kind(kind);
    if (output.height * output.width > 1) {
      described.add_output(output.height);
      described.add_output(output.width);
    }
    described.add_output(output.channels);
    described.set_tensors(tensors);
  }
}

// About a hundred rows and twenty inspections, but neither so rare that a long job seems mute.
void ResolveIntervals(wire::JobSpec& job) {
  JobConfig& config = *job.mutable_config();
  // This keeps their cost small. They run on the CPU, which a GPU would have to wait for.
  const int64_t least_between_inspections = UsesDevice(config, "cpu") ? 25 : 1000;
  const int64_t steps = PlanOf(job).steps;
  const size_t parameters = TotalSize(TensorsOf(job));
  const int64_t most_between_rows = config.model() == "logreg" || parameters < 100'000 ? 1000
                                    : parameters < 10'000'000                          ? 10
                                                                                       : 1;
  if (!config.has_log_every()) {
    config.set_log_every(std::clamp<int64_t>(steps / 100, 1, most_between_rows));
  }
  if (!config.has_histogram_every()) {
    config.set_histogram_every(
        std::max(least_between_inspections, std::min(steps / 20, 100 * most_between_rows)));
  }
}

// Its network, two batches, and its arrays of the parameters.
size_t WorkerBytes(const wire::JobSpec& job, const ModelSpec& model) {
  const JobConfig& config = job.config();
  const NetworkOptions options = NetworkOptionsFor(job);
  const size_t replicated =
      PlanOf(job).AppliesOnArrival() ? 0 : MakeOptimizer(config)->state_arrays();
  const size_t gradients = config.compress() == "topk" ? 2 : 1;
  size_t floats = 2 * options.max_batch * model.input.size() + FactorFloatsOf(job);
  for (const TensorSpec& tensor : TensorsOf(job))
    floats += tensor.size() * (1 + (tensor.factored ? replicated : gradients));
  return (UsesDevice(config, "cpu") ? Network::MemoryNeeded(model, options) : 0) +
         floats * sizeof(float);
}

void RequireWithinLimits(std::span<const TensorSpec> tensors) {
  if (tensors.size() <= kMaxTensors && TotalSize(tensors) <= kMaxParameters) return;
  throw InputError("the model has {} in {}, and the limits are {} and {}; make it smaller",
                   Counted(static_cast<int64_t>(TotalSize(tensors)), "parameter"),
                   Counted(std::ssize(tensors), "tensor"), WithCommas(kMaxParameters),
                   WithCommas(kMaxTensors));
}

// Sooner and clearer than the kernel's out-of-memory killer.
void RequireMemory(const wire::JobSpec& job, const ModelSpec& model) {
  const size_t needed = WorkerBytes(job, model);
  if (needed <= UsableMemoryBytes()) return;
  throw InputError(
      "a worker would need {:.1f} GB and {} has {:.1f}; lower --batch_size or "
      "--image_size",
      static_cast<double>(needed) / 1e9, HostName(),
      static_cast<double>(UsableMemoryBytes()) / 1e9);
}

}  // namespace

size_t FactorFloatsOf(const wire::JobSpec& job) {
  size_t per_example = 0;
  for (const wire::JobSpec::Tensor& tensor : job.tensors()) {
    if (tensor.factored()) per_example += tensor.shape(0) + tensor.shape(1);
  }
  return 2 * per_example * job.config().slots() * job.config().batch_size();
}

JobNeeds FindJobNeeds(JobConfig& config) {
  const DataSplits data = OpenJobData(config, {});
  ResolveClasses(config, data);
  MakePathsAbsolute(config);
  FitToEarlierRun(data.schema, config);
  const ModelSpec model = FitModelAndData(config, data).model;
  const size_t model_bytes = TotalSize(TensorsOf(model)) * sizeof(float);
  const size_t data_bytes = data.train_files.empty() || data.train->streams()
                                ? 0
                                : data.train->size() * data.train->shape().size();
  wire::JobSpec job = DescribeJob(config, data);
  DescribeModel(model, job);
  JobNeeds needs{.data = data.train_files,
                 .test_data = data.test_files,
                 .worker_bytes = WorkerBytes(job, model) + model_bytes + data_bytes,
                 // Two versions with the optimizer's state, and the gradients on their way.
                 .server_bytes = model_bytes * (4 + std::min(config.workers(), 4)) +
                                 FactorFloatsOf(job) * sizeof(float)};
  if (!config.init_weights().empty()) needs.init_weights = {config.init_weights()};
  return needs;
}

PreparedJob PrepareJob(JobConfig config, const ProcessOptions& options) {
  const DataSplits data = OpenJobData(config, options.local_files);
  ResolveClasses(config, data);
  MakePathsAbsolute(config);
  FitToEarlierRun(data.schema, config);
  if (config.early_stopping() > 0 && !data.validation)
    throw InputError(
        "the data has too few examples to hold any out for --early_stopping; leave it out");
  PreparedJob job{DescribeJob(config, data), FitModelAndData(config, data)};
  DescribeModel(job.workload.model, job.spec);
  ResolveIntervals(job.spec);
  RequireWithinLimits(TensorsOf(job.workload.model));
  RequireMemory(job.spec, job.workload.model);

  std::optional<Checkpoint> saved;
  if (options.resume) saved = NewestCheckpointOf(job.spec, options.run_dir);
  job.start =
      saved ? std::move(*saved) : BeginningOf(config, job.workload.model, options.local_files);
  Say(fmt::format("Data: {} to train on and {} to test, from {}",
                  Counted(data.train->size(), "example"),
                  data.test ? WithCommas(data.test->size()) : "none", data.origin));
  for (const std::string& note : data.notes) Say(note);
  return job;
}

Workload OpenWorkload(const wire::JobSpec& job, const LocalFiles& local, DataSplits& data) {
  const auto is_the_jobs = [&] {
    return data.train && data.train->fingerprint() == job.train().fingerprint() &&
           DescribeSplit(data.test.get()).fingerprint() == job.test().fingerprint() &&
           DescribeSplit(data.validation.get()).examples() == job.validation().examples();
  };
  if (!is_the_jobs()) data = OpenJobData(job.config(), local);
  if (!is_the_jobs()) {
    throw InputError("the data from {} is not what ps 0 has read; give every host the same files",
                     data.origin);
  }
  Workload workload = FitModelAndData(job.config(), data);
  RequireMemory(job, workload.model);
  return workload;
}

NetworkOptions NetworkOptionsFor(const wire::JobSpec& job) {
  const JobPlan plan = PlanOf(job);
  const int64_t most_examples =
      std::max({plan.train_examples, plan.eval_examples, plan.validation_examples});
  NetworkOptions options{.max_batch = static_cast<int>(std::min(plan.batch_size, most_examples)),
                         .threads = std::max(1, job.config().threads())};
  for (int tensor = 0; tensor < job.tensors_size(); ++tensor) {
    if (job.tensors(tensor).factored()) options.factored.push_back(tensor);
  }
  return options;
}

}  // namespace gradwire
