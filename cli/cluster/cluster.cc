#include "cli/cluster/cluster.h"

#include <algorithm>
#include <thread>

#include "cli/agent/file_cache.h"
#include "common/base/console.h"
#include "common/base/host.h"
#include "common/base/program.h"
#include "common/base/text.h"

namespace gradwire {

Cluster::Cluster(const ClusterConfig& config) {
  for (const std::string& host : config.hosts)
    hosts_.push_back(Host::At(host, config.ssh_config, {}));
  if (hosts_.empty()) hosts_.push_back(Host::Local("", {}));
}

bool Cluster::all_local() const {
  return std::ranges::all_of(hosts_, [](const auto& host) { return host->local(); });
}

std::vector<std::optional<Error>> Cluster::TryOnEach(const std::function<void(int)>& work) {
  std::vector<std::optional<Error>> errors(hosts_.size());
  std::vector<std::thread> threads(hosts_.size());
  for (int index = 0; index < size(); ++index) {
    threads[index] = std::thread([&, index] { errors[index] = ErrorFrom([&] { work(index); }); });
  }
  for (std::thread& thread : threads) thread.join();
  return errors;
}

void Cluster::OnEach(const std::function<void(int)>& work) {
  for (const std::optional<Error>& error : TryOnEach(work)) {
    if (error) throw Error(*error);
  }
}

void Cluster::Connect() {
  OnEach([&](int index) { hosts_[index]->Connect(); });
}

std::vector<std::string> Cluster::Names() const {
  std::vector<std::string> names(hosts_.size());
  std::ranges::transform(hosts_, names.begin(), [](const auto& host) {
    return host->name().empty() ? HostName() : host->name();
  });
  return names;
}

std::vector<wire::HostSample> Cluster::Sample() {
  agent::Request request;
  request.mutable_sample();
  std::vector<wire::HostSample> samples(hosts_.size());
  OnEach([&](int index) { samples[index] = hosts_[index]->Ask(request).sample(); });
  return samples;
}

std::string Locate(Host& host, const agent::FileSet& set) {
  if (host.local()) return set.paths(0);
  // It may read the set three times: to check a new copy, to find it, and at the launcher's path.
  constexpr double kSlowestBytesPerSecond = 10e6;
  constexpr double kSlowestFilesPerSecond = 100;
  agent::Request request;
  *request.mutable_locate() = set;
  return host
      .Ask(request, static_cast<double>(set.size()) / kSlowestBytesPerSecond +
                        static_cast<double>(set.files()) / kSlowestFilesPerSecond)
      .path();
}

std::string Provide(Host& host, const agent::FileSet& set, const std::string& what) {
  if (std::string path = Locate(host, set); !path.empty()) return path;
  Say(fmt::format("Copying {} ({}) to {}", what, BytesText(static_cast<double>(set.size())),
                  host.name()));
  agent::Request request;
  *request.mutable_receive() = set;
  host.Send(request);
  ReadForCopy(set, [&](const agent::FilePieces& pieces) {
    *request.mutable_file_pieces() = pieces;
    host.Send(request);
    host.NextEvent();  // throws if the copy has failed
  });
  std::string path = Locate(host, set);
  if (path.empty()) throw JobError("{} changed while it was copied; try again", set.paths(0));
  return path;
}

}  // namespace gradwire
