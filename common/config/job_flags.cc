#include "common/config/job_flags.h"

#include <gflags/gflags.h>

#include "common/config/job_config.h"
#include "common/config/job_flag_topics.h"
#include "common/config/optimizer_flags.h"

// A flag that is not given leaves its field unset, so the values here are never read. The defaults
// depend on one another and are in setup/recipes.cc.
DEFINE_string(config, "", "a Protobuf text file with any job flags; the command line overrides it");
DEFINE_string(
    model, "",
    "a model file; or logreg (default), mnist_cnn, cifar10, alexnet, alexnet_2012, alexnet_cs744");
DEFINE_string(
    data, "",
    "a file or folder; or fashion-mnist (default), mnist, cifar10, synthetic, synthetic_one");
DEFINE_string(test_data, "", "a file or folder (default: the data's own test split)");
DEFINE_int32(classes, 0, "width of the last layer (default: from the data)");
DEFINE_int32(image_size, 0, "images are resized to this side (default: the model's own)");
DEFINE_string(mode, "", "sync (default), async, ssp, or single: one process without a server");
DEFINE_int32(workers, 0, "worker processes (default: 2, or one for each host)");
DEFINE_int32(servers, 0, "shards of the parameters, one process each (default: 1)");
DEFINE_int32(slots, 0, "batches in one step (default: --max_workers, else --workers)");
DEFINE_int32(batch_size, 0, "examples in one batch (default: logreg 100, alexnet 32)");
DEFINE_int64(steps, 0, "length of the job, in steps of slots x batch_size examples");
DEFINE_int64(
    epochs, 0,
    "length of the job, in passes over the data (default: per model, and more on small data)");
DEFINE_string(optimizer, "",
              "sgd, momentum, nesterov, adagrad, adagrad_da, adadelta, rmsprop, adam, adamw, ftrl, "
              "proximal_sgd or proximal_adagrad (default: per model)");
DEFINE_double(lr, 0, "learning rate (default: per model, optimizer and mode)");
DEFINE_string(lr_schedule, "",
              "fixed, step, multistep, exponential, inverse, polynomial or cosine (default: fixed "
              "if --lr is given)");
DEFINE_double(momentum, 0,
              "sgd, rmsprop (default: per model, or 0); momentum, nesterov (default: 0.9)");
DEFINE_double(weight_decay, 0,
              "L2 penalty, added to the gradient (default: per model, or 0; adamw 0.01)");
DEFINE_double(dropout, 0, "share of units dropped; 0 turns it off (default: alexnet 0.5)");
DEFINE_uint64(seed, 0, "of the initial weights, the shuffle and dropout (default: 0)");
DEFINE_bool(shuffle, true, "--shuffle=false takes the examples in file order");
DEFINE_string(init_weights, "",
              "a run or safetensors file to start from; a last layer that differs is drawn anew");
DEFINE_int64(eval_every, 0, "steps between evaluations; 0: only at the end (default: each epoch)");
DEFINE_int64(eval_examples, 0, "test examples to evaluate; 0: never evaluate (default: all)");
DEFINE_int64(log_every, 0, "steps between progress lines and rows of metrics.csv");
DEFINE_int64(histogram_every, 0, "steps between looks at weights and gradients; 0: never");
DEFINE_int32(threads, 0, "compute threads of one worker (default: its share of the host's cores)");
DEFINE_string(device, "", "cpu (default), cuda or opencl; workers take turns in a list, cuda:cpu");
DEFINE_string(transport, "", "auto (default), or tcp, which rules out any same-host short cut");
DEFINE_double(worker_timeout, 0, "seconds of silence until a process counts as dead (default: 10)");
DEFINE_double(stall_timeout, 0, "seconds without any progress until the job fails (default: 600)");
DEFINE_string(slow_worker, "", "RANK:FACTOR makes that worker a straggler, FACTOR times slower");
DEFINE_bool(trace, false, "write a timeline of all processes, trace.json, which Perfetto opens");
DEFINE_int32(min_workers, 0, "the job starts once this many are there (default: --workers)");
DEFINE_int32(max_workers, 0, "workers may join up to this count (default: --workers)");
DEFINE_double(rejoin_timeout, 0, "seconds to wait for a lost ps, or for any worker (default: 60)");
DEFINE_int32(backup_workers, 0, "sync: idle workers that may redo a late slot (default: 0)");
DEFINE_int32(staleness, 0, "ssp: steps that a worker may run ahead of the slowest (default: 3)");
DEFINE_int64(max_staleness, 0, "async, ssp: drop gradients that are more updates stale than this");
DEFINE_bool(damp_stale, false, "async, ssp: divide a gradient's rate by its staleness");
DEFINE_int64(checkpoint_every, 0, "steps between checkpoints; 0: none at all (default: by time)");
DEFINE_double(checkpoint_seconds, 0, "or seconds between them (default: 60)");
DEFINE_int32(keep_checkpoints, 0, "how many of the newest to keep (default: 3)");
DEFINE_string(factors, "", "send dense layers' gradients as factors: auto (default), on or off");
DEFINE_string(compress, "", "lossy: none (default), bf16, or topk: only the largest gradients");
DEFINE_double(topk, 0, "the share of a gradient that --compress topk sends (default: 0.01)");
DEFINE_bool(tf32, false, "cuda: faster products, from inputs rounded to ten bits");
DEFINE_string(model_text, "", "what the --model file held; gradwire fills it in");
DEFINE_string(label, "",
              "a table's label column, or a TFRecord's label key (default: by its name)");
DEFINE_string(feature_scaling, "",
              "of a table's numbers: standard (default), none, or pixels: / 255");
DEFINE_bool(skip_bad, false, "skip and count corrupt records and images, instead of failing");
DEFINE_double(test_share, 0, "held out for testing if the data has no test split (default: 0.1)");
DEFINE_double(validation_share, 0, "held out for validation (default: 0; 0.1 to stop early)");
DEFINE_uint64(split_seed, 0, "of which examples are held out (default: 0)");
DEFINE_int32(crop, 0, "train on random squares of this side, and test on the central one; 0: off");
DEFINE_int32(crop_padding, 0, "black pixels around an image before a random crop (default: 0)");
DEFINE_bool(flip, false, "mirror half of the training images");
DEFINE_double(brightness, 0,
              "add up to this much to a training image, or take it away; white is 1");
DEFINE_double(contrast, 0, "scale a training image's contrast by 1, give or take up to this much");
DEFINE_bool(standardize_images, false, "give each image mean 0 and variance 1");
DEFINE_double(beta1, 0, "adam, adamw: decay of the gradient's mean (default: 0.9)");
DEFINE_double(beta2, 0, "adam, adamw: decay of its square's mean (default: 0.999)");
DEFINE_double(rho, 0, "rmsprop, adadelta: decay of the means (default: 0.99, 0.9)");
DEFINE_double(epsilon, 0, "keeps an adaptive optimizer from dividing by zero (default: its own)");
DEFINE_double(initial_accumulator, 0, "the adagrads, ftrl: where the sum of squares starts");
DEFINE_double(l1, 0, "ftrl, adagrad_da, the proximal optimizers: L1 strength (default: 0)");
DEFINE_double(l2, 0, "the same optimizers' L2 strength (default: 0)");
DEFINE_double(clip_norm, 0, "scale each batch's gradient down to at most this norm; 0: off");
DEFINE_double(clip_value, 0, "limit each value of a batch's gradient to this size; 0: off");
DEFINE_int64(warmup_steps, 0, "the rate rises in a line over this many steps (default: 0)");
DEFINE_double(lr_gamma, 0, "step, multistep, exponential, inverse: how fast the rate falls");
DEFINE_int64(lr_steps, 0, "step, exponential, inverse: steps to one such fall");
DEFINE_string(lr_milestones, "", "multistep: the steps at which the rate falls, as 100:200");
DEFINE_bool(lr_staircase, false, "exponential, inverse: fall in stairs");
DEFINE_double(lr_power, 0, "inverse, polynomial: the exponent (default: 1)");
DEFINE_double(lr_end, 0, "polynomial, cosine: the last rate (default: 0)");
DEFINE_int32(early_stopping, 0, "end after this many evaluations without a lower validation loss");
DEFINE_double(min_improvement, 0, "by how much it must be lower to count (default: 0)");
DEFINE_bool(loss_includes_decay, false,
            "add the weight decay's penalty to the training loss shown");
DEFINE_bool(new_last_layer, false, "draw it afresh, even if that of --init_weights would fit");
DEFINE_string(encoding, "",
              "of data in text files, by iconv's name, such as cp1250 (default: UTF-8)");
DEFINE_string(drop_columns, "", "a table's columns to leave out, as A:B");
DEFINE_string(categorical, "", "a table's columns whose values are categories or classes, as A:B");
DEFINE_string(numeric, "",
              "a table's columns that are quantities, whatever they look like, as A:B");
DEFINE_string(channel_order, "", "of the raw colours in a Caffe database: bgr (default) or rgb");
DEFINE_string(value_type, "",
              "of a TFRecord's raw bytes: uint8, uint16, int32, int64, float32 or float64");

namespace gradwire {
namespace {

using Field = google::protobuf::FieldDescriptor;

std::vector<const Field*> JobFields() {
  const google::protobuf::Descriptor& type = *JobConfig::descriptor();
  std::vector<const Field*> fields(type.field_count());
  for (int i = 0; i < type.field_count(); ++i) fields[i] = type.field(i);
  return fields;
}

// Calls visit(getter, setter) with the reflection methods for the field's type.
template <typename Visit>
void VisitAccessors(const Field& field, Visit visit) {
  using Access = google::protobuf::Reflection;
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return visit(&Access::GetBool, &Access::SetBool);
    case Field::CPPTYPE_INT32:
      return visit(&Access::GetInt32, &Access::SetInt32);
    case Field::CPPTYPE_INT64:
      return visit(&Access::GetInt64, &Access::SetInt64);
    case Field::CPPTYPE_UINT64:
      return visit(&Access::GetUInt64, &Access::SetUInt64);
    case Field::CPPTYPE_DOUBLE:
      return visit(&Access::GetDouble, &Access::SetDouble);
    default:
      using Setter = void (Access::*)(google::protobuf::Message*, const Field*, std::string) const;
      return visit(&Access::GetString, static_cast<Setter>(&Access::SetString));
  }
}

void CopyFlagToField(const Field& field, JobConfig& job) {
  const void* flag = gflags::GetCommandLineFlagInfoOrDie(field.name().c_str()).flag_ptr;
  VisitAccessors(field, [&](auto get, auto set) {
    const auto& access = *JobConfig::GetReflection();
    using Value = decltype((access.*get)(job, &field));
    (access.*set)(&job, &field, *static_cast<const Value*>(flag));
  });
}

}  // namespace

FlagGroup JobFlags() {
  FlagGroup group{"Other job flags"};
  for (const FlagGroup& topic : JobFlagTopics()) {
    for (const std::string& name : topic.names) {
      group.names.push_back(name);
      group.topics[name] = topic.title;
    }
  }
  for (const Field* field : JobFields()) {
    if (!group.topics.contains(field->name())) group.names.push_back(field->name());
  }
  return group;
}

JobConfig UncheckedJobFromFlags() {
  if (FlagGiven("steps") && FlagGiven("epochs")) {
    throw InputError("--steps and --epochs both set the job's length; give one of them");
  }
  JobConfig asked;
  for (const Field* field : JobFields()) {
    if (FlagGiven(field->name())) CopyFlagToField(*field, asked);
  }
  JobConfig job = Overridden(FlagGiven("config") ? ReadJobFile(FLAGS_config) : JobConfig(), asked);
  if (asked.has_model() && !asked.has_model_text()) job.clear_model_text();
  return job;
}

JobConfig JobFromFlags() {
  JobConfig job = UncheckedJobFromFlags();
  CheckJob(job);
  return job;
}

std::vector<std::string> ToArguments(const JobConfig& job) {
  const auto& access = *JobConfig::GetReflection();
  std::vector<std::string> arguments;
  for (const Field* field : JobFields()) {
    if (!access.HasField(job, field)) continue;
    VisitAccessors(*field, [&](auto get, auto /*set*/) {
      arguments.push_back(fmt::format("--{}={}", field->name(), (access.*get)(job, field)));
    });
  }
  return arguments;
}

}  // namespace gradwire
