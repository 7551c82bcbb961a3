#pragma once

#include "cli/cluster/cluster_config.h"
#include "common/config/job.pb.h"
#include "common/config/process_flags.h"

namespace gradwire {

// Runs a built-in job on the cluster, or on this host if it lists none, and returns the job's exit
// status. Servers that die are started again, `max_restarts` times in all. No process outlives the
// call, or the launcher if that is killed.
int LaunchJob(JobConfig job, const ProcessOptions& options, ClusterConfig config, int max_restarts);

}  // namespace gradwire
