#pragma once

#include "common/config/job.pb.h"
#include "common/config/process_flags.h"

namespace gradwire {

// Runs a job's servers and workers on this host, and returns the job's exit status. Shard 0 speaks
// to the user itself. No process outlives the call, or the launcher if that is killed.
int LaunchJob(const JobConfig& job, const ProcessOptions& options);

}  // namespace gradwire
