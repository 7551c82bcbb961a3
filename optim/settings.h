// The optimizers and schedules, the flags that each of them uses, and those flags' defaults. These
// functions assume sgd if a job has no --optimizer, and the fixed schedule if it has no
// --lr_schedule. They throw an InputError for an unknown name.
#pragma once

#include <string>
#include <vector>

#include "common/config/job.pb.h"

namespace gradwire {

std::vector<std::string> OptimizerNames();

// The optimizer's usual rate, for when neither the user nor the model gives one.
double DefaultRateOf(const JobConfig& job);

// The flags, without dashes, that are set but that the job's optimizer and schedule would ignore. A
// momentum of 0 is not among them.
std::vector<std::string> UnusedSettings(const JobConfig& job);

// Throws an InputError for a setting that is unused or out of range. Then it fills in the defaults
// of the settings that the optimizer and the schedule use, including adamw's weight decay. The
// settings of sgd and adam stay unset, as do those that depend on the job's length.
void FillInOptimizer(JobConfig& job);

}  // namespace gradwire
