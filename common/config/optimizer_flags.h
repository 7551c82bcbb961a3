// The flags that only some optimizers or schedules use. ps/optimizers/settings.h knows which.
#pragma once

#include <array>
#include <string>

#include "common/config/job.pb.h"

namespace gradwire {

inline constexpr std::array kOptimizerFlags = {
    "momentum", "beta1", "beta2", "rho", "epsilon", "initial_accumulator", "l1", "l2"};
inline constexpr std::array kScheduleFlags = {"lr_gamma",     "lr_steps", "lr_milestones",
                                              "lr_staircase", "lr_power", "lr_end"};

// `flag` names a field of JobConfig.
bool HasSetting(const JobConfig& job, const std::string& flag);
void ClearSetting(JobConfig& job, const std::string& flag);

// With underscores for any hyphens; "sgd" if the job names none.
std::string OptimizerNameOf(const JobConfig& job);

// `asked` over `base`. Where it names another optimizer or schedule than `base` does, the settings
// that belong to the old one go.
JobConfig Overridden(JobConfig base, const JobConfig& asked);

}  // namespace gradwire
