#include "cli/job_layout.h"

#include <algorithm>

#include <fmt/format.h>

#include "cli/agent/file_cache.h"
#include "cli/cluster/server_address.h"
#include "common/base/console.h"
#include "common/config/job_config.h"
#include "common/config/job_flags.h"
#include "common/wire/conversions.h"
#include "worker/workload.h"

namespace gradwire {
namespace {

// By host. Only the lead's needs the initial weights.
std::vector<LocalFiles> ProvideJobFiles(const JobNeeds& needs, Cluster& cluster) {
  std::vector<LocalFiles> local(cluster.size());
  const auto provide = [&](const SplitFiles& paths, const char* what,
                           std::string LocalFiles::*place, int hosts) {
    if (paths.empty()) return;
    const agent::FileSet set = DescribeFiles(paths);
    cluster.OnEach([&](int host) {
      if (host < hosts && !cluster[host].local())
        local[host].*place = Provide(cluster[host], set, what);
    });
  };
  provide(needs.data, "the training data", &LocalFiles::data, cluster.size());
  provide(needs.test_data, "the test data", &LocalFiles::test_data, cluster.size());
  provide(needs.init_weights, "the initial weights", &LocalFiles::init_weights, 1);
  return local;
}

// Returns the value of --ps_hosts.
std::string OpenServerPorts(int servers, const ClusterConfig& config, Cluster& cluster) {
  std::vector<std::string> addresses(std::min(servers, cluster.size()));
  for (int host = 0; host < std::ssize(addresses); ++host) {
    const auto interface =
        ChooseServerAddress(cluster, host, config.interface, config.PortOf(host)).interface;
    addresses[host] = interface.address();
    if (cluster.size() == 1) continue;
    Say(fmt::format("Serving from {} on {} ({})", cluster[host].name(), interface.name(),
                    interface.address()));
  }
  std::vector<std::string> ps_hosts(servers);
  for (int rank = 0; rank < servers; ++rank) {
    const int host = rank % cluster.size();
    agent::Request request;
    request.mutable_listen()->set_address(addresses[host]);
    request.mutable_listen()->set_port(config.PortOf(rank));
    ps_hosts[rank] = Address{addresses[host], cluster[host].Ask(request).port()}.ToString();
  }
  return fmt::format("{}", fmt::join(ps_hosts, ","));
}

void AddFlag(agent::Spawn& spawn, const char* flag, const std::string& value) {
  if (!value.empty()) spawn.add_arguments(fmt::format("--{}={}", flag, value));
}

void MakeLead(agent::Spawn& spawn, const JobConfig& job, ProgressStyle progress,
              const LocalFiles& local) {
  spawn.set_lead(true);
  for (const std::string& argument : ToArguments(job)) spawn.add_arguments(argument);
  AddFlag(spawn, "progress", ProgressFlagValue(progress));
  AddFlag(spawn, "local_init_weights", local.init_weights);
  (*spawn.mutable_environment())["COLUMNS"] = std::to_string(StatusLineWidth() + 1);
}

}  // namespace

int HostOfWorker(const ClusterConfig& config, int rank) {
  return config.worker_hosts.empty() ? 0 : config.worker_hosts[rank % config.worker_hosts.size()];
}

JobConfig WithWorkersFor(const ClusterConfig& config, JobConfig job) {
  const auto listed = static_cast<int>(config.worker_hosts.size());
  if (listed > 0 && !FlagGiven("workers")) job.set_workers(AllowedWorkers(job, listed));
  return job;
}

void DropIdleHosts(const JobConfig& job, ClusterConfig& config) {
  int used = std::max(1, job.servers());
  for (int rank = 0; rank < job.workers(); ++rank)
    used = std::max(used, HostOfWorker(config, rank) + 1);
  if (used < std::ssize(config.hosts)) config.hosts.resize(used);
}

std::vector<PlacedProcess> LayOutJob(JobConfig job, const ProcessOptions& options,
                                     const ClusterConfig& config, Cluster& cluster) {
  const JobNeeds needs = cluster.all_local() ? JobNeeds() : FindJobNeeds(job);
  cluster.Connect();
  const std::vector<LocalFiles> local = ProvideJobFiles(needs, cluster);
  const std::string ps_hosts = OpenServerPorts(job.servers(), config, cluster);
  const std::string token = NewToken();

  std::vector<PlacedProcess> processes;
  const auto place = [&](wire::Role role, int rank, int host) {
    agent::Spawn& spawn = processes.emplace_back(PlacedProcess{host}).spawn;
    spawn.set_name(ProcessName(role, rank));
    if (job.mode() == "single") {
      spawn.set_program("gradwire");
      spawn.add_arguments("train");
    } else {
      spawn.set_program(fmt::format("gradwire-{}", RoleName(role)));
      spawn.set_takes_listener(role == wire::PS);
      AddFlag(spawn, "ps_hosts", ps_hosts);
      AddFlag(spawn, "task_index", std::to_string(rank));
      AddFlag(spawn, "start_timeout", fmt::format("{}", options.start_timeout));
      AddFlag(spawn, "encrypt", options.credentials.encrypt ? "true" : "");
      (*spawn.mutable_environment())[kTokenVariable] = token;
    }
    AddFlag(spawn, "host_name", cluster[host].name());
    AddFlag(spawn, "local_data", local[host].data);
    AddFlag(spawn, "local_test_data", local[host].test_data);
  };
  for (int rank = 0; rank < job.servers(); ++rank) place(wire::PS, rank, rank % cluster.size());
  for (int rank = 0; rank < std::max(1, job.workers()); ++rank) {
    place(wire::WORKER, rank, HostOfWorker(config, rank));
  }
  MakeLead(processes.front().spawn, job, options.progress, local[kLeadHost]);
  AddFlag(processes.front().spawn, "resume", options.resume ? "true" : "");
  return processes;
}

}  // namespace gradwire
