#include "common/config/scheduler.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <utility>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/random.h"

namespace gradwire {
namespace {

int NumberVariable(const char* name) {
  return static_cast<int>(std::strtol(GetEnv(name).c_str(), nullptr, 10));
}

// MPICH gives a job no name, so this makes one from the pid of the process that started the tasks.
std::string MpichJob() {
  ucred starter{};
  socklen_t size = sizeof starter;
  if (!GetEnv("PMI_FD").empty())
    getsockopt(NumberVariable("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &starter, &size);
  return GetEnv("PMI_PORT") + std::to_string(starter.pid);
}

// A command that is typed into `srun --pty bash`, or is in a batch script submitted from there, has
// a step's variables although no other task runs it. The tasks of an srun typed there inherit
// SLURM_PTY_PORT too. Such a real task is either the very process that Slurm started, or the child
// of a wrapper script whose input is Slurm's pipe.
bool InSlurmsInteractiveShell() {
  if (GetEnv("SLURM_PTY_PORT").empty() || NumberVariable("SLURM_PROCID") != 0) return false;
  const int task = NumberVariable("SLURM_TASK_PID");
  std::error_code unreadable;
  return task != getpid() &&
         !std::filesystem::is_fifo(fmt::format("/proc/{}/fd/0", task), unreadable);
}

}  // namespace

std::vector<Address> SchedulerTask::DefaultPsHosts(int servers, int port) const {
  if (!one_host && (first_host.empty() || servers > 1)) {
    throw InputError(
        "the scheduler does not tell where the servers run; list the hosts of the first ranks, as "
        "in --ps_hosts node0:2222");
  }
  uint64_t hash = 0;
  for (const char c : job) hash = RandomBits(hash, c);
  // This range lies below the ports that the kernel hands out by itself.
  if (port == 0) port = static_cast<int>(20000 + hash % 10000);
  std::string host = one_host ? "127.0.0.1" : first_host;
  // On that host itself its name may mean 127.0.1.1.
  if (!one_host && IsLoopback(Resolve({host, port}))) host = OwnAddressTowards({last_host, port});
  std::vector<Address> addresses(servers);
  for (int shard = 0; shard < servers; ++shard) addresses[shard] = {host, port + shard};
  return addresses;
}

std::optional<SchedulerTask> SchedulerTaskFromEnvironment() {
  // MPI comes first, since mpirun inside a Slurm job also has Slurm's variables, for its own
  // daemons. Of Slurm's, only the step's count: a batch script has the job's but is no task.
  SchedulerTask task;
  if (const int size = NumberVariable("OMPI_COMM_WORLD_SIZE"); size > 0) {
    task = {NumberVariable("OMPI_COMM_WORLD_RANK"),
            size,
            NumberVariable("OMPI_COMM_WORLD_LOCAL_SIZE") == size,
            "",
            "",
            GetEnv("PMIX_NAMESPACE"),
            "OMPI_COMM_WORLD_SIZE"};
  } else if (NumberVariable("MPI_LOCALNRANKS") > 0) {
    task = {NumberVariable("PMI_RANK"),
            NumberVariable("PMI_SIZE"),
            NumberVariable("MPI_LOCALNRANKS") == NumberVariable("PMI_SIZE"),
            "",
            "",
            MpichJob(),
            "PMI_SIZE"};
  } else if (NumberVariable("SLURM_STEP_NUM_TASKS") > 0 && !InSlurmsInteractiveShell()) {
    task = {NumberVariable("SLURM_PROCID"),
            NumberVariable("SLURM_STEP_NUM_TASKS"),
            NumberVariable("SLURM_STEP_NUM_NODES") == 1,
            FirstHostOf(GetEnv("SLURM_STEP_NODELIST")),
            LastHostOf(GetEnv("SLURM_STEP_NODELIST")),
            GetEnv("SLURM_JOB_ID") + "." + GetEnv("SLURM_STEP_ID"),
            "SLURM_STEP_NUM_TASKS"};
  }
  if (task.size < 2) return std::nullopt;
  return task;
}

std::string FirstHostOf(std::string_view node_list) {
  std::string host;
  for (size_t at = 0; at < node_list.size() && node_list[at] != ',';) {
    if (node_list[at] != '[') {
      host += node_list[at++];
      continue;
    }
    host += node_list.substr(at + 1, node_list.find_first_of("-,]", at) - at - 1);
    at = std::min(node_list.find(']', at), node_list.size()) + 1;
  }
  return host;
}

std::string LastHostOf(std::string_view node_list) {
  std::string host;
  std::string number;
  bool in_range = false;
  for (const char c : node_list) {
    if (c == '[' || c == ']') {
      host += std::exchange(number, {});
      in_range = c == '[';
    } else if (c == ',' || (in_range && c == '-')) {
      (in_range ? number : host).clear();
    } else {
      (in_range ? number : host) += c;
    }
  }
  return host;
}

}  // namespace gradwire
