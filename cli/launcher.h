#pragma once

#include "cli/cluster/cluster_config.h"
#include "common/config/job.pb.h"
#include "common/config/process_flags.h"

namespace gradwire {

// Runs a job's processes on the cluster, or on this host if it lists none, and returns the job's
// exit status. No process outlives the call, or the launcher if that is killed.
int LaunchJob(const JobConfig& job, const ProcessOptions& options, const ClusterConfig& config);

}  // namespace gradwire
