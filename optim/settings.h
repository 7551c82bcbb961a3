// Which optimizers and schedules there are, which flags each of them uses, and their defaults. All
// of these take a job without --optimizer for sgd and one without --lr_schedule for fixed, and
// throw an InputError for an unknown name.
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

// Throws an InputError for a setting that is unused or out of range. Gives the unset ones that the
// optimizer and schedule use their defaults, adamw's weight decay too. Those of sgd and adam, and
// those that depend on the job's length, stay unset.
void FillInOptimizer(JobConfig& job);

}  // namespace gradwire
