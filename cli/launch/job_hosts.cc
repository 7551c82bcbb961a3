#include "cli/launch/job_hosts.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "cli/agent/file_cache.h"
#include "cli/cluster/server_address.h"
#include "cli/launch/job_layout.h"
#include "common/base/console.h"
#include "common/base/host.h"
#include "common/base/process_limits.h"
#include "common/config/job_config.h"
#include "common/files/run_directory.h"
#include "setup/requirements.h"
#include "setup/workload.h"

namespace gradwire {
namespace {

constexpr double kSecondsBetweenTries = 2;
// Once the job could start, it waits this long for the remaining hosts.
constexpr double kSecondsForLateHosts = 3;

int OpenPort(Host& host, const Address& address) {
  agent::Request request;
  request.mutable_listen()->set_address(address.host);
  request.mutable_listen()->set_port(address.port);
  return host.Ask(request).port();
}

}  // namespace

HostShare ShareOfHost(const JobConfig& job, const ClusterConfig& config, int host) {
  HostShare share{.has_lead = host == kLeadHost && job.servers() > 0};
  for (int rank = 0; rank < std::max(1, job.workers()); ++rank)
    share.workers += HostOfWorker(config, rank) == host ? 1 : 0;
  const int listed = std::max(1, static_cast<int>(config.hosts.size()));
  for (int rank = host; rank < job.servers(); rank += listed) ++share.servers;
  return share;
}

JobHosts::JobHosts(JobConfig& job, const ClusterConfig& config, std::filesystem::path run_dir)
    : job_(job),
      config_(config),
      run_dir_(std::move(run_dir)),
      listed_(std::max(1, static_cast<int>(config.hosts.size()))),
      may_grow_(!config.hostfile.empty() && MaxWorkers(job) > job.workers()) {
  for (const std::string& destination : config.hosts) PlaceOf(destination);
  if (sites_.empty()) PlaceOf("");
  RequireFilesToLaunch(job, size());
  if (!may_grow_ && config.interface.empty() && std::ranges::all_of(config.hosts, IsThisHost))
    return;
  std::error_code unreadable;
  const bool resume = exists(RunDirectory(run_dir_).config(), unreadable);
  const JobNeeds needs = FindJobNeeds(job, {.run_dir = run_dir_, .resume = resume});
  ReturnFreedMemory();
  memory_ = needs.memory;
  // Another host's model and checkpoints are copied here. A resumed run has its own already.
  if (!resume) RequireDisk(needs.spec, run_dir_, 0);
  data_ = DescribeFiles(needs.data);
  test_data_ = needs.test_data == needs.data ? data_ : DescribeFiles(needs.test_data);
  init_weights_ = DescribeFiles(needs.init_weights);
}

void JobHosts::Assemble() {
  for (int host = 0; host < size(); ++host) Call(host);
  AwaitEnough();
  if (memory_) RequireMemoryOnHosts();
  OpenServerPorts();
}

void JobHosts::RequireMemoryOnHosts() const {
  for (int host = 0; host < size(); ++host) {
    if (const Host* there = sites_[host].host)
      RequireMemory(*memory_, ShareOfHost(job_, config_, host), there->facts().memory_bytes(),
                    there->name().empty() ? HostName() : there->name());
  }
}

void JobHosts::Call(int host) {
  std::vector<Address> ports;
  for (int rank = 0; rank < std::ssize(ps_hosts_); ++rank) {
    if (HostOfServer(rank) == host) ports.push_back(ps_hosts_[rank]);
  }
  Site& site = sites_[host];
  const auto prepare = [this, host, ports, &files = site.files](Host& there) {
    const auto provide = [&](const agent::FileSet& set, const char* what) {
      return there.local() || set.paths().empty() ? "" : Provide(there, set, what);
    };
    files.data = provide(data_, "the training data");
    files.test_data = provide(test_data_, "the test data");
    if (host == kLeadHost) files.init_weights = provide(init_weights_, "the initial weights");
    for (const Address& address : ports) OpenPort(there, address);
  };
  site.line = std::make_unique<HostLine>(site.destination, config_.ssh_config, run_dir_, prepare);
}

void JobHosts::AwaitEnough() {
  std::vector<int> workers_on(size());
  for (int rank = 0; rank < job_.workers(); ++rank) ++workers_on[HostOfWorker(config_, rank)];
  const int servers = std::max(1, job_.servers());
  for (WaitTimer enough;; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    int here = 0;
    int possible = job_.workers();
    bool all_answered = true;
    for (int host = 0; host < size(); ++host) {
      Site& site = sites_[host];
      site.host = site.line->host().get();
      const std::optional<Error> failure = site.line->failure();
      here += site.host != nullptr ? workers_on[host] : 0;
      possible -= failure ? workers_on[host] : 0;
      if (failure && (host < servers || possible < MinWorkers(job_))) throw Error(*failure);
      all_answered = all_answered && (site.host != nullptr || failure);
      if (host < servers && site.host == nullptr) enough.Restart();
    }
    if (here < MinWorkers(job_)) enough.Restart();
    if (all_answered || enough.Waited() > kSecondsForLateHosts) break;
  }
  for (int host = 0; host < size(); ++host) {
    if (sites_[host].host == nullptr)
      Say(fmt::format("Starting without {}, which joins when it is ready", NameOf(host)));
  }
}

void JobHosts::OpenServerPorts() {
  std::vector<std::shared_ptr<Host>> here;  // the servers' hosts are first, so keep their places
  for (const Site& site : sites_) {
    if (site.host != nullptr) here.push_back(site.line->host());
  }
  Cluster cluster(here);
  const bool more_may_come = may_grow_ || cluster.size() < size();
  std::vector<std::string> addresses(std::min(job_.servers(), size()));
  for (int host = 0; host < std::ssize(addresses); ++host) {
    const auto interface =
        ChooseServerAddress(cluster, host, config_.interface, config_.PortOf(host), more_may_come)
            .interface;
    addresses[host] = interface.address();
    if (size() == 1 && !more_may_come) continue;
    Say(fmt::format("Serving from {} on {} ({})", NameOf(host), interface.name(),
                    interface.address()));
  }
  for (int rank = 0; rank < job_.servers(); ++rank) {
    const int host = HostOfServer(rank);
    ps_hosts_.push_back(
        {addresses[host], OpenPort(cluster[host], {addresses[host], config_.PortOf(rank)})});
  }
}

std::string JobHosts::NameOf(int host) const {
  const std::string& destination = sites_[host].destination;
  return destination.substr(destination.rfind('@') + 1);
}

void JobHosts::Send(int host, const agent::Request& request) {
  if (sites_[host].host != nullptr) sites_[host].host->Send(request);
}

void JobHosts::SendToAll(const agent::Request& request) {
  for (int host = 0; host < size(); ++host) Send(host, request);
}

bool JobHosts::others_reach_servers() const {
  return !ps_hosts_.empty() && !IsLoopback(ps_hosts_.front());
}

int JobHosts::PlaceOf(const std::string& destination) {
  const auto place = std::ranges::find(sites_, destination, &Site::destination) - sites_.begin();
  if (place == size()) sites_.emplace_back().destination = destination;
  return static_cast<int>(place);
}

bool JobHosts::Seek(int host) {
  Site& site = sites_[host];
  if (site.host != nullptr) return true;
  if (!site.line) {
    if (site.tries.Due()) Call(host);
  } else if (const std::optional<Error> failure = site.line->failure()) {
    // One reason will do: it changes back and forth while a host is down.
    if (!std::exchange(site.complained, true))
      Say(fmt::format("Will keep trying {}: {}", NameOf(host), failure->what()));
    Drop(host);
  } else if (const std::shared_ptr<Host> there = site.line->host()) {
    site.host = there.get();
    site.complained = false;
    Say(fmt::format("Reached {}", NameOf(host)));
  }
  return site.host != nullptr;
}

void JobHosts::Drop(int host) {
  Site& site = sites_[host];
  if (site.host != nullptr) site.host->HangUp();
  site.host = nullptr;
  site.line.reset();
  site.tries = PeriodicTimer(0, kSecondsBetweenTries);
}

}  // namespace gradwire
