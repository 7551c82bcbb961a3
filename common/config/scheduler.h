// A process's place in a job that Slurm's srun or MPI's mpirun has started.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/net/address.h"

namespace gradwire {

// The first ranks are the servers, and the rest the workers.
struct SchedulerTask {
  int rank = 0;
  int size = 1;
  bool one_host = false;
  std::string first_host;  // empty if the scheduler does not tell
  std::string last_host;
  std::string job;            // the same for every task of this job, and for no other job
  std::string size_variable;  // where `size` comes from, for messages

  // Where every task agrees that the servers are. `port` is shard 0's, or 0 for one that
  // follows from the job. Throws an InputError if that cannot be known.
  std::vector<Address> DefaultPsHosts(int servers, int port = 0) const;
};

// Nothing unless this process is one of several tasks. A command in Slurm's interactive shell is
// not.
std::optional<SchedulerTask> SchedulerTaskFromEnvironment();

// "node03" and "node09" of Slurm's "node[03-05,09]".
std::string FirstHostOf(std::string_view node_list);
std::string LastHostOf(std::string_view node_list);

}  // namespace gradwire
