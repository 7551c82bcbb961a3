// From a job and a cluster to the processes that make it up.
#pragma once

#include <vector>

#include "cli/cluster/cluster.h"
#include "common/config/job.pb.h"
#include "common/config/process_flags.h"

namespace gradwire {

inline constexpr int kLeadHost = 0;

struct PlacedProcess {
  int host = 0;
  agent::Spawn spawn;
};

// Workers go to the hosts as `config` lists them, over and over; servers go one to a host in turn.
int HostOfWorker(const ClusterConfig& config, int rank);

// `job` with a worker for each listed host, unless --workers was given. The count in a --config
// file does not know these hosts, so it gives way too.
JobConfig WithWorkersFor(const ClusterConfig& config, JobConfig job);

// Drops the hosts at the list's end that would get no process.
void DropIdleHosts(const JobConfig& job, ClusterConfig& config);

// Connects to the hosts, gives them the job's files and opens the servers' ports. Returns what to
// start where, the lead first: shard 0, or in single mode the only process. Throws an Error.
std::vector<PlacedProcess> LayOutJob(JobConfig job, const ProcessOptions& options,
                                     const ClusterConfig& config, Cluster& cluster);

}  // namespace gradwire
