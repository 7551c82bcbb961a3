// From a job and a cluster to the processes that make it up.
#pragma once

#include <string>
#include <vector>

#include "cli/agent/agent.pb.h"
#include "cli/cluster/cluster_config.h"
#include "common/config/job.pb.h"
#include "common/config/process_flags.h"

namespace gradwire {

inline constexpr int kLeadHost = 0;

// Workers go to the hosts as `config` lists them, over and over; servers go one to a host in turn.
int HostOfWorker(const ClusterConfig& config, int rank);

// `job` with a worker for each listed host, unless --workers was given. The count in a --config
// file does not know these hosts, so it gives way too.
JobConfig WithWorkersFor(const ClusterConfig& config, JobConfig job);

// Drops the hosts at the list's end that would get no process. Throws an InputError if one would
// get more workers than its max_slots.
void DropIdleHosts(const JobConfig& job, ClusterConfig& config);

// Where one process runs, and what it finds there.
struct Placement {
  wire::Role role = wire::WORKER;
  int rank = 0;
  std::string host_name;
  LocalFiles files;
  std::vector<Address> ps_hosts;
};

// How to start that process. The lead is shard 0, or in single mode the only worker. `options` has
// the job's token.
agent::Spawn SpawnOf(const JobConfig& job, const ProcessOptions& options, const Placement& place);

}  // namespace gradwire
