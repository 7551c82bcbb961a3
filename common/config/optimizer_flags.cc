#include "common/config/optimizer_flags.h"

#include <algorithm>

namespace gradwire {

bool HasSetting(const JobConfig& job, const std::string& flag) {
  return JobConfig::GetReflection()->HasField(job, JobConfig::descriptor()->FindFieldByName(flag));
}

void ClearSetting(JobConfig& job, const std::string& flag) {
  JobConfig::GetReflection()->ClearField(&job, JobConfig::descriptor()->FindFieldByName(flag));
}

std::string OptimizerNameOf(const JobConfig& job) {
  std::string name = job.has_optimizer() ? job.optimizer() : "sgd";
  std::ranges::replace(name, '-', '_');
  return name;
}

JobConfig Overridden(JobConfig base, const JobConfig& asked) {
  if (asked.has_optimizer() && OptimizerNameOf(asked) != OptimizerNameOf(base)) {
    // A base that names no optimizer means sgd, which has only this setting.
    base.clear_momentum();
    if (base.has_optimizer()) {
      for (const char* flag : kOptimizerFlags) ClearSetting(base, flag);
    }
  }
  if (asked.has_lr_schedule() && base.has_lr_schedule() &&
      asked.lr_schedule() != base.lr_schedule()) {
    for (const char* flag : kScheduleFlags) ClearSetting(base, flag);
  }
  base.MergeFrom(asked);
  if (base.has_optimizer()) base.set_optimizer(OptimizerNameOf(base));
  return base;
}

}  // namespace gradwire
