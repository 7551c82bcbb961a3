#include "worker/recipes.h"

#include <algorithm>
#include <array>

#include "common/base/console.h"
#include "common/config/command_line.h"
#include "common/config/job_config.h"
#include "models/builtin_models.h"
#include "ps/optimizers/settings.h"

namespace gradwire {
namespace {

bool HasLength(const JobConfig& job) { return job.length_case() != JobConfig::LENGTH_NOT_SET; }

// An async gradient is applied about this many updates after the weights it was computed on, and a
// step that large overshoots unless the rate is lowered to match.
double AsyncOverlap(const JobConfig& job) {
  return AppliesOnArrival(job) && !job.damp_stale() ? job.slots() : 1;
}

// These are no error, so that one command line can compare the modes.
void DropFlagsOfOtherModes(JobConfig& job) {
  const auto drop = [&](const char* flag, bool applies) {
    const auto* field = JobConfig::descriptor()->FindFieldByName(flag);
    if (applies || !JobConfig::GetReflection()->HasField(job, field)) return;
    JobConfig::GetReflection()->ClearField(&job, field);
    Say(fmt::format("--{} has no effect in {} mode", flag, job.mode()));
  };
  drop("backup_workers", job.mode() == "sync");
  drop("staleness", job.mode() == "ssp");
  drop("max_staleness", AppliesOnArrival(job));
  drop("damp_stale", AppliesOnArrival(job));
  drop("compress", job.mode() != "single");
  if (job.has_topk() && job.compress() != "topk")
    Say("--topk has no effect without --compress topk");
  if (job.compress() != "topk") job.clear_topk();
  if (job.tf32() && !UsesDevice(job, "cuda")) Say("--tf32 has no effect without --device cuda");
}

void FillInLogreg(JobConfig& job) {
  if (job.dropout() != 0) throw InputError("logreg has no dropout; leave --dropout out");
  if (!job.has_batch_size()) job.set_batch_size(100);
  // An epoch of many slots is few sync updates. Async gets as long, so that the two compare.
  if (!HasLength(job)) job.set_epochs(std::clamp(job.slots() * 5 / 2, 10, 80));
  if (job.has_lr() || job.optimizer() != "sgd") return;
  // Momentum m makes the steps 1 / (1 - m) times as long.
  job.set_lr(std::min(0.2, 0.4 / AsyncOverlap(job)) * (1 - job.momentum()));
  if (!job.has_lr_schedule()) job.set_lr_schedule("cosine");
}

void FillInAlexNet(JobConfig& job) {
  if (!job.has_image_size()) job.set_image_size(224);
  if (!job.has_dropout()) job.set_dropout(0.5);
  if (!job.has_batch_size()) job.set_batch_size(32);
  if (!HasLength(job)) job.set_epochs(1);
  if (job.optimizer() == "sgd" && !job.has_momentum()) job.set_momentum(0.9);
  if (!job.has_lr()) job.set_lr((job.optimizer() == "sgd" ? 0.005 : 0.0001) / AsyncOverlap(job));
}

const std::array<Recipe, 2> kRecipes = {{
    {.name = "logreg",
     .input =
         [](const JobConfig& job, ImageShape data) {
           if (!job.has_image_size()) return data;
           return ImageShape{job.image_size(), job.image_size(), data.channels};
         },
     .build = [](const JobConfig& job,
                 ImageShape input) { return LogisticRegression(input, job.classes()); },
     .fill_in = FillInLogreg,
     .synthetic_classes = 10,
     .most_steps_between_rows = 1000},
    {.name = "alexnet",
     .input =
         [](const JobConfig& job, ImageShape /*data*/) {
           return ImageShape{job.image_size(), job.image_size(), 3};
         },
     .build =
         [](const JobConfig& job, ImageShape input) {
           return AlexNet(input.height, job.classes(), static_cast<float>(job.dropout()));
         },
     .fill_in = FillInAlexNet,
     .synthetic_classes = 1000,
     .most_steps_between_rows = 1},
}};

}  // namespace

const Recipe& RecipeFor(const JobConfig& job) {
  std::vector<std::string> names(kRecipes.size());
  std::transform(kRecipes.begin(), kRecipes.end(), names.begin(),
                 [](const Recipe& recipe) { return recipe.name; });
  RequireOneOf("model", job.model(), names);
  return kRecipes[std::find(names.begin(), names.end(), job.model()) - names.begin()];
}

JobConfig WithDefaults(JobConfig job) {
  if (!job.has_model()) job.set_model("logreg");
  if (!job.has_data()) job.set_data("fashion-mnist");
  if (!job.has_mode()) job.set_mode("sync");
  if (!job.has_workers()) job.set_workers(AllowedWorkers(job, 2));
  if (!job.has_servers()) job.set_servers(1);
  if (job.mode() == "single") {
    job.clear_workers();
    job.clear_min_workers();
    job.clear_max_workers();
    job.clear_servers();
    job.clear_slow_worker();
  }
  if (!job.has_slots()) job.set_slots(std::max(1, MaxWorkers(job)));
  if (!job.has_optimizer()) job.set_optimizer("sgd");

  CheckJob(job);
  DropFlagsOfOtherModes(job);
  if (job.mode() == "ssp" && !job.has_staleness()) job.set_staleness(3);
  RecipeFor(job).fill_in(job);
  if (!job.has_lr()) job.set_lr(DefaultRateOf(job));
  if (!job.has_lr_schedule()) job.set_lr_schedule("fixed");
  FillInOptimizer(job);
  if (!job.has_weight_decay()) job.set_weight_decay(0);
  if (!job.has_seed()) job.set_seed(0);
  if (!job.has_shuffle()) job.set_shuffle(true);
  if (!job.has_device()) job.set_device("cpu");
  if (!job.has_transport()) job.set_transport("auto");
  if (!job.has_worker_timeout()) job.set_worker_timeout(10);
  if (!job.has_stall_timeout()) job.set_stall_timeout(600);
  return job;
}

}  // namespace gradwire
