#include "common/config/job_flag_topics.h"

namespace gradwire {

std::vector<FlagGroup> JobFlagTopics() {
  return {
      {"Job",
       {"config", "model", "data", "mode", "workers", "batch_size", "epochs", "steps", "seed"}},
      {"Model",
       {"classes", "image_size", "dropout", "init_weights", "new_last_layer", "model_text"}},
      {"Data",
       {"test_data", "label", "drop_columns", "categorical", "numeric", "encoding",
        "feature_scaling", "channel_order", "value_type", "skip_bad", "shuffle", "test_share",
        "validation_share", "split_seed"}},
      {"Augmentation",
       {"crop", "crop_padding", "flip", "brightness", "contrast", "standardize_images"}},
      {"Optimizer",
       {"optimizer", "momentum", "weight_decay", "beta1", "beta2", "rho", "epsilon",
        "initial_accumulator", "l1", "l2", "clip_norm", "clip_value"}},
      {"Learning rate",
       {"lr", "lr_schedule", "warmup_steps", "lr_gamma", "lr_steps", "lr_milestones",
        "lr_staircase", "lr_power", "lr_end"}},
      {"Evaluation and logging",
       {"eval_every", "eval_examples", "early_stopping", "min_improvement", "log_every",
        "loss_includes_decay", "histogram_every", "trace"}},
      {"Parallelism",
       {"servers", "slots", "threads", "device", "tf32", "staleness", "max_staleness", "damp_stale",
        "backup_workers", "slow_worker"}},
      {"Traffic", {"transport", "factors", "compress", "topk"}},
      {"Faults and checkpoints",
       {"min_workers", "max_workers", "worker_timeout", "stall_timeout", "rejoin_timeout",
        "checkpoint_every", "checkpoint_seconds", "keep_checkpoints"}},
  };
}

}  // namespace gradwire
